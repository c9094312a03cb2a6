import json

from klamm.service.logs import log_all


def test_lines_that_are_logged_together_stay_apart_whatever_their_text(capfd):
    causes = ["plain", "}\n{", '"}\\n']
    log_all([{"event": "rejected", "cause": cause} for cause in causes])
    lines = [json.loads(line) for line in capfd.readouterr().err.splitlines()]
    assert [(line["cause"], line["level"]) for line in lines] == [(c, "info") for c in causes]
