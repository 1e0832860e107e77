"""Run gensweep beside a stand-in for S3 itself, in namespaces that have no way out: `pretend_aws.py COMMAND...`.

Naming a server makes pyarrow skip the request that asks where a bucket is. So this one answers to S3's own host names.
It has the bucket `lab`, and once a sweep is recorded there, it fails the next two such requests.
"""

import logging
import os
import subprocess
import sys
import threading
from pathlib import Path

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server
from werkzeug.test import Client

NAMESPACES = ["unshare", "--map-root-user", "--net", "--mount"]
HOSTS = [f"{bucket}.s3.{region}amazonaws.com" for bucket in ("lab", "typo") for region in ("", "us-east-1.")]
FAILED = "The stand-in failed a request for a bucket's region."


def isolate():
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    Path("hosts").write_text(f"127.0.0.1 localhost {os.uname().nodename} {' '.join(HOSTS)}\n")
    subprocess.run(["mount", "--bind", "hosts", "/etc/hosts"], check=True)
    names = "subjectAltName=" + ",".join(f"DNS:{host}" for host in HOSTS)
    words = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=s3 -addext {names} -keyout s3.key -out s3.crt"
    subprocess.run(words.split(), check=True, capture_output=True)


def serve():
    moto, failures = DomainDispatcherApplication(create_backend_app), []
    Client(moto).put("/", base_url=f"https://{HOSTS[0]}")

    def unsteady(request, respond):
        if (request["REQUEST_METHOD"], request["PATH_INFO"]) == ("HEAD", "/") and failures:
            print(failures.pop(), flush=True)
            respond("400 Bad Request", [])  # which the client does not try again by itself
            return []
        if request["REQUEST_METHOD"] == "PUT" and request["PATH_INFO"].endswith("/store.json"):
            failures[:] = [FAILED] * 2
        return moto(request, respond)

    server = make_server("127.0.0.1", 443, unsteady, threaded=True, ssl_context=("s3.crt", "s3.key"))
    threading.Thread(target=server.serve_forever, daemon=True).start()


if __name__ == "__main__":
    if sys.argv[1] != "inside":
        os.execvp("unshare", [*NAMESPACES, sys.executable, __file__, "inside", *sys.argv[1:]])
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    isolate()
    serve()
    environment = os.environ | {"SSL_CERT_FILE": os.path.abspath("s3.crt")}
    sys.exit(subprocess.run([sys.executable, "-m", "gensweep", *sys.argv[2:]], env=environment).returncode)
