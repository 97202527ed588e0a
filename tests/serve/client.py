"""An in-process client of the application, whose files are reloaded only on request."""

import asyncio
import json
from unittest.mock import patch

from linkmine.serve import create_app
from linkmine.serve.reloader import ModelReloader


class Client:
    def __init__(self, path, **options):
        with patch.object(ModelReloader, "start", autospec=True) as start:
            self._app = create_app(path, **options)
        self._reloader = start.call_args.args[0]

    def reload_files(self):
        for _ in range(2):  # a catalogue must be unchanged for two polls
            self._reloader.reload_if_changed()

    def send(self, path, body=None, **headers):
        """Return the status and the decoded body of the response."""
        return asyncio.run(self.send_async(path, body, **headers))

    async def send_async(self, path, body=None, **headers):
        messages = []
        path, _, query = path.partition("?")
        headers = {"host": "localhost", "content_type": "application/json"} | headers
        scope = {
            "type": "http",
            "method": "GET" if body is None else "POST",
            "path": path,
            "query_string": query.encode(),
            "headers": [(k.replace("_", "-").encode(), v.encode()) for k, v in headers.items()],
        }

        async def receive():
            return {"body": json.dumps(body).encode()}

        async def send(message):
            messages.append(message)

        await self._app(scope, receive, send)
        return messages[0]["status"], json.loads(messages[1]["body"])

    def fetch_entries(self, path="/recommend", **body):
        status, response = self.send(path, body)
        assert status == 200, response
        return response["items"]

    def fetch_items(self, path="/recommend", **body):
        return [entry["item"] for entry in self.fetch_entries(path, **body)]

    def post_events(self, *events, **headers):
        return self.send("/events", {"events": events}, **headers)
