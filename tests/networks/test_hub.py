import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from edgedefense.specs.catalog import CLASSIFIERS

WEIGHTS = b"some weights"
DOWNLOAD = "from edgedefense.networks import hub; print(hub.classifier_weights_path('resnet-50'))"


class Mirror(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.send_header("ETag", '"1"')
        self.send_header("X-Repo-Commit", CLASSIFIERS["resnet-50"].revision)
        self.send_header("Content-Length", str(len(WEIGHTS)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(WEIGHTS)


def test_weights_come_from_a_mirror_that_is_waited_for_without_end(tmp_path):
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_ETAG_TIMEOUT": "1500000000",
            "HF_HUB_OFFLINE": "0",
            "no_proxy": "127.0.0.1",
        }
        result = subprocess.run(
            [sys.executable, "-c", DOWNLOAD],
            env=os.environ | settings,
            capture_output=True,
            text=True,
            timeout=60,
        )
        server.shutdown()
    assert result.returncode == 0, result.stderr
    assert Path(result.stdout.strip()).read_bytes() == WEIGHTS
