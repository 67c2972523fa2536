"""A debuginfod server on the loopback interface that logs what it is asked.

Usage: debuginfod_server.py PORT MANNER COMMAND...
Runs COMMAND while serving. It has served/full and any source file, unless MANNER is "empty".
"slow" sends in chunks over three seconds, and "silent" never answers.
"""

import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

port, manner, *command = sys.argv[1:]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        with Path(f"asked.{port}").open("a") as log:
            print(self.path, self.headers["User-Agent"], file=log)
        if manner == "silent":
            threading.Event().wait()
        if manner == "empty":
            self.send_error(404)
            return
        body = Path("served/app.c" if "/source/" in self.path else "served/full").read_bytes()
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        step = len(body) // 30 + 1
        for start in [*range(0, len(body), step), len(body)]:
            chunk = body[start : start + step]
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            time.sleep(0.1 if manner == "slow" else 0)

    def log_message(self, *_: object) -> None:
        pass


server = ThreadingHTTPServer(("127.0.0.1", int(port)), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
sys.exit(subprocess.call(command))
