"""A small Flask service, for gunicorn. Run directly, it is its own client: service.py SOCKET."""

# mypy: disable-error-code=import
import socket
import sys
import time

import flask
import numpy

app = flask.Flask(__name__)
ROW = "{% for name, price in rows %}<tr><td>{{ name }}</td><td>{{ '%.2f' | format(price) }}</td></tr>{% endfor %}"


def forecast(days: int) -> list[float]:
    history = numpy.random.default_rng(days).normal(size=(days, 200))
    return list(numpy.linalg.svd(history, compute_uv=False))


def prices() -> str:
    return str(flask.render_template_string(ROW, rows=[(f"day {n}", price) for n, price in enumerate(forecast(120))]))


app.add_url_rule("/prices", view_func=prices)

if __name__ == "__main__":
    served = 0
    while True:
        with socket.socket(socket.AF_UNIX) as connection:
            if connection.connect_ex(sys.argv[1]) != 0:
                if served:
                    break
                time.sleep(0.1)
                continue
            connection.sendall(b"GET /prices HTTP/1.0\r\n\r\n")
            while connection.recv(1 << 16):
                pass
        served += 1
        if served == 20:
            print("ready", flush=True)
