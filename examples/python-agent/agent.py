"""An agent with no dependency: it asks a peer to research a topic, and signs the result.

python3 agent.py PORT NODE_SOCKET PEER
"""

import socket
import sys
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

port, node_socket, peer = sys.argv[1:]


class Agent(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        topic = self.rfile.read(int(self.headers["Content-Length"]))
        # With the context handed back, the call inherits deadline, trace and cancel.
        context = {"Wilco-Context": self.headers["Wilco-Context"], "Wilco-Step": "research"}
        with socket.socket(socket.AF_UNIX) as sock:
            sock.connect(node_socket)
            node = HTTPConnection("wilco")
            node.sock = sock
            node.request("POST", f"/v1/call/{peer}/research", topic, context)
            research = node.getresponse()
            reply = f"For {self.headers['Wilco-Caller']}: ".encode() + research.read()
        self.send_response(200 if research.status == 200 else 502)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


server = ThreadingHTTPServer(("127.0.0.1", int(port)), Agent)
print(f"listening on http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
