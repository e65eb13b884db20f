"""The images' health check: exits 0 if the service in this container is ready."""

import http.client
import os
import sys

if __name__ == "__main__":
    try:
        connection = http.client.HTTPConnection("127.0.0.1", int(os.environ.get("DETECTOR_PORT") or 8000), timeout=4)
        connection.request("GET", "/readyz")
        reply = connection.getresponse()
        sys.exit(0 if reply.status == 200 else reply.read().decode())
    except OSError as error:
        sys.exit(f"The service does not answer: {error}")
