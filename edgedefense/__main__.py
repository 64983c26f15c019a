from edgedefense.cli import main

main(prog_name="edgedefense")
