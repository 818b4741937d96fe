"""Serving the page to one user of this machine: on loopback, behind a token, and with no path that names a file."""

import logging
import secrets
from pathlib import Path
from typing import Any

import flask
import waitress
from werkzeug.exceptions import HTTPException

from input_pipeline.common.errors import InputError
from input_pipeline.common.text import printable
from psjax.index.header import PathLike
from psjax.inference.page.answers import Answers
from psjax.reports.rendering import TEMPLATES

MAX_PHOTO_BYTES = 64 * 2**20

_LOOPBACK = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",  # the browser's cache would outlive `psjax forget`
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class PageServer:
    """Listens from the start, and answers during `run`.

    Attributes:
        address: the page's, with the token.
    """

    def __init__(self, index: PathLike, port: int = 0) -> None:
        self.answers = Answers(index)
        token = secrets.token_urlsafe(24)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # pictures do queue
        limits = {"max_request_body_size": MAX_PHOTO_BYTES, "inbuf_overflow": MAX_PHOTO_BYTES}  # no photo goes to disk
        try:
            self._server: Any = waitress.create_server(
                application(self.answers, token), host=_LOOPBACK, port=port, threads=8, **limits
            )
        except (OSError, ValueError, OverflowError) as error:
            raise InputError(f"Port {port} cannot be used ({error}). Choose another, or leave out --port.") from error
        self.address = f"http://{_LOOPBACK}:{self._server.effective_port}/{token}/"

    def run(self) -> None:
        """Until Ctrl+C or `close`."""
        self._server.run()

    def close(self) -> None:
        """From another thread."""
        self._server.task_dispatcher.shutdown()
        self._server.trigger.pull_trigger(lambda: waitress.wasyncore.close_all(self._server._map))


def application(answers: Answers, token: str) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=Path(__file__).parent / "static", static_url_path=f"/{token}/static")
    app.config["TRUSTED_HOSTS"] = [_LOOPBACK, "localhost"]  # any port, so that it can be forwarded
    page = flask.Blueprint("page", __name__, url_prefix=f"/{token}")
    request = flask.request

    @app.before_request
    def check_token() -> None:
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            flask.abort(403, "Open the whole address that `psjax open` printed. It changes each time.")

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(InputError)
    @app.errorhandler(HTTPException)
    def explain(error: Exception) -> flask.Response:
        status, text = (error.code, error.description) if isinstance(error, HTTPException) else (400, error)
        return flask.Response(printable(str(text)), status, mimetype="text/plain")

    def number(name: str) -> int:
        return max(request.args.get(name, 0, int), 0)

    def add(rule: str, answer: Any, method: str = "GET") -> None:
        page.add_url_rule(rule, rule.replace(".", "_"), answer, methods=[method])

    add("/", lambda: app.send_static_file("index.html"))
    add("/timelines.css", lambda: flask.send_file(TEMPLATES / "timelines.css"))
    add("/api/index", lambda: answers.overview())
    add("/api/people", lambda: answers.people(number("skip")))
    add("/api/people/<int:person>", lambda person: answers.person(person))
    add("/api/stills/<int:camera>", lambda camera: answers.still(camera, number("at")))
    add("/api/videos/<int:video>", lambda video: answers.moment(video, request.args.get("at", "0")))
    add("/api/clips/<name>", lambda name: answers.clip(name, number("skip")))
    add("/crops/<name>.jpg", lambda name: flask.Response(answers.crops(name, number("count")), mimetype="image/jpeg"))
    add("/api/photos", lambda: answers.photo(request.args.get("name", "The photo"), request.get_data()), "POST")
    add("/api/search", lambda: answers.search(request.get_json()), "POST")
    add("/api/report", lambda: flask.Response(answers.report(request.get_json()), mimetype="text/html"), "POST")
    app.register_blueprint(page)
    return app
