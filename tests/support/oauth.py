"""An OAuth token endpoint on loopback. Its tokens are unsigned, as a test broker accepts them."""

import base64
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl

CLIENT_ID, CLIENT_SECRET = "klamm", "client-secret"


def unsigned_token(lifetime_s):
    now_s = time.time()
    parts = {"alg": "none"}, {"sub": CLIENT_ID, "iat": now_s - 60, "exp": now_s + lifetime_s}
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()) for part in parts)
    return "".join(f"{part.decode().rstrip('=')}." for part in encoded)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        endpoint = self.server
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        credentials = base64.b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode()
        endpoint.forms.append(form)
        if endpoint.is_broken:
            status, body = 503, "try later"
        elif self.headers["Authorization"] != f"Basic {credentials}":
            status, body = 401, {"error": "invalid_client"}
        else:
            token = unsigned_token(endpoint.lifetime_s)
            status, body = 200, {"access_token": token, "expires_in": endpoint.lifetime_s}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def token_endpoint(lifetime_s):
    with HTTPServer(("127.0.0.1", 0), _Handler) as endpoint:
        endpoint.url = f"http://127.0.0.1:{endpoint.server_port}/token"
        endpoint.lifetime_s, endpoint.forms, endpoint.is_broken = lifetime_s, [], False
        threading.Thread(target=endpoint.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield endpoint
        finally:
            endpoint.shutdown()
