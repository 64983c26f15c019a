"""The command line: parse, call the API, print. Commands import what they need when they run."""

import click

from edgedefense.cli import deploy, networks, robustness


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="edgedefense")
def main() -> None:
    """Run an attack-resistant image classifier on the Arm Ethos-U55.

    \b
    Example:
      edgedefense build --target u55 -o build
      edgedefense run build photo.jpg
    """


for module in (deploy, networks, robustness):
    for command in vars(module).values():
        if isinstance(command, click.Command):
            main.add_command(command)
