"""A Flask service that leaks, for the leak hunt in docs/python.md. Run it with gunicorn:

    gunicorn --chdir examples --workers 2 --bind 127.0.0.1:8000 leaky_web:app
"""

import functools
import random

from flask import Flask, request

app = Flask(__name__)
VISITS: dict[int, "Visit"] = {}


class Visit:
    def __init__(self, page: str) -> None:
        self.agent = request.headers.get("User-Agent", "").lower()
        self.excerpt = page[:900]


@functools.lru_cache(maxsize=100)
def render(product: int) -> str:
    return f"<li>product {product}</li>" * 2000


def remember(page: str) -> None:
    VISITS[random.getrandbits(60)] = Visit(page)  # nothing ever removes one


@app.route("/")
def show() -> str:
    page = render(random.randrange(10**6, 10**7))
    remember(page)
    return page
