"""Object stores on loopback, and a proxy that counts their requests and spoils some."""

import contextlib
import http.client
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from jobs import free_port, serving

GCS_EMULATOR = """
import sys, threading
from gcp_storage_emulator.server import create_server
create_server("127.0.0.1", int(sys.argv[1]), in_memory=True, default_bucket="bucket").start()
threading.Event().wait()
"""


@contextlib.contextmanager
def minio(program, folder):
    """Yields the address of a MinIO that has one bucket, called "bucket"."""
    import boto3
    from botocore.config import Config

    port, key = free_port(), os.environ["AWS_ACCESS_KEY_ID"]
    settings = {"MINIO_ROOT_USER": key, "MINIO_ROOT_PASSWORD": key, "MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    command = [program, "server", folder / "data", "--address", f"127.0.0.1:{port}", "--certs-dir", folder / "certs"]
    with serving(command, port, env=os.environ | settings):
        address, patient = f"http://127.0.0.1:{port}", Config(retries={"mode": "standard", "max_attempts": 10})
        boto3.client("s3", endpoint_url=address, config=patient).create_bucket(Bucket="bucket")
        yield address


@contextlib.contextmanager
def gcs_emulator():
    with serving([sys.executable, "-c", GCS_EMULATOR, port := free_port()], port):
        yield f"http://127.0.0.1:{port}"


@contextlib.contextmanager
def proxy(address, fault=lambda method, path: None):
    """Yields its own address, and a list of the requests so far.

    `fault` returns None to pass a request on, a status to answer with, "drop" to close the connection at once, or "cut"
    to pass the request on and then close the connection half way through the reply.
    """
    requests = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append((self.command, self.path))
            chosen = fault(self.command, self.path)
            self.close_connection = chosen in ("drop", "cut")
            if isinstance(chosen, int):
                self.wfile.write(f"HTTP/1.1 {chosen} Fault\r\nContent-Length: 0\r\n\r\n".encode())
            elif chosen != "drop":
                with contextlib.closing(http.client.HTTPConnection(address.removeprefix("http://"))) as server:
                    server.request(
                        self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"}
                    )
                    data = (reply := server.getresponse()).read()
                headers = {"Content-Length": len(data)} | dict(reply.getheaders())
                lines = "".join(
                    f"{name}: {value}\r\n" for name, value in headers.items() if name != "Transfer-Encoding"
                )
                whole = f"HTTP/1.1 {reply.status} {reply.reason}\r\n{lines}\r\n".encode()
                self.wfile.write(whole + data if not chosen else whole + data[: len(data) // 2] if data else b"")

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

        def log_message(self, *_args):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
