"""MLflow's server, set up for looking at training runs. `mlflow server --app-name basinlab` starts it.

MLflow keeps its mode in the browser, and a new browser starts in the mode for language models, where a study
looks empty. No address or tag changes that for more than one page, so the page itself has to set it.
"""

import json
import logging
import os
from typing import Any

from flask import Response, request

from basinlab.store.views import TEMPORARY_VIEW

_BROWSER = """<script>
localStorage.setItem("mlflow.workflowType_v1", '"machine_learning"');
localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true");
localStorage["runs_page.page_size_v0"] ??= "500";
localStorage["mlflow.home.getting-started.collapsed_v1"] ??= "true";

// MLflow adds a view's search to its address, and ignores the view in an address that has a search. Going
// back or reloading would so lose the columns and the charts.
function restoreView() {
  const [page, query] = location.hash.split("?");
  const fields = [...new URLSearchParams(query)];
  if (fields.some(([name]) => name === "viewStateShareKey")) {
    const kept = fields.filter(([name]) => !/Filter$|^orderBy|^startTime$/.test(name));
    history.replaceState(history.state, "", `${page}?${new URLSearchParams(kept)}`);
  }
}
restoreView();
addEventListener("popstate", restoreView);
</script>
<style>
/* The switch between the modes, and the links to traces, of which basinlab stores none. */
aside [tooltip-data-state]:has(> [role=button] + [role=button]),
a[href^="#/experiments/"][href*="/traces"], [role=tab][id$="-evaluations"] { display: none !important }
</style>"""


def _set_up_browser(response: Response) -> Response:
    if request.endpoint == "serve":
        response.direct_passthrough = False
        response.set_data(response.get_data(as_text=True).replace("<head>", f"<head>{_BROWSER}", 1))
        # Stock MLflow may have served this address before, and its page must not pass for this one.
        response.status_code, response.cache_control.no_store = 200, True
    return response


def _add_view(response: Response) -> Response:
    if request.path.endswith("/mlflow/experiments/get") and response.status_code == 200:
        answer = json.loads(response.get_data())
        answer["experiment"].setdefault("tags", []).append(json.loads(os.environ[TEMPORARY_VIEW]))
        response.set_data(json.dumps(answer))
    return response


def create_app() -> Any:
    """Returns the application that MLflow serves."""
    from mlflow.server import app
    from mlflow.server.fastapi_app import create_fastapi_app

    # The UI asks for such a link to each file that it shows, and does as well without one.
    handlers = logging.getLogger("mlflow.server.handlers")
    handlers.addFilter(lambda record: "Presigned download is not supported" not in record.getMessage())
    app.after_request(_set_up_browser)
    if TEMPORARY_VIEW in os.environ:
        app.after_request(_add_view)
    return create_fastapi_app(app)
