"""The options for TLS and SASL, and where OAuth tokens come from."""

import asyncio
import ssl
from types import SimpleNamespace

import pytest

from klamm.errors import BadInputError
from klamm.runtime.kafka import oauth
from klamm.runtime.kafka.security import security_options
from klamm.service.settings import ServiceSettings
from tests.support.oauth import CLIENT_ID, CLIENT_SECRET, token_endpoint

OAUTH = {"kafka_protocol": "SASL_PLAINTEXT", "kafka_sasl_mechanism": "OAUTHBEARER"}
CLIENT = {"kafka_username": CLIENT_ID, "kafka_password": CLIENT_SECRET}


def token_source(**settings):
    provider = security_options(ServiceSettings(**OAUTH | settings))["sasl_oauth_token_provider"]
    return lambda: asyncio.run(provider.token())


def test_a_token_is_shared_renewed_in_time_and_kept_through_an_outage(monkeypatch):
    now_s = 0
    monkeypatch.setattr(oauth, "time", SimpleNamespace(monotonic=lambda: now_s))
    with token_endpoint(lifetime_s=100) as endpoint:
        token = token_source(kafka_oauth_token_url=endpoint.url, kafka_oauth_scope="a b", **CLIENT)
        first = token()
        assert token() == first
        assert endpoint.forms == [{"grant_type": "client_credentials", "scope": "a b"}]
        now_s = 60
        assert (second := token()) != first

        now_s, endpoint.is_broken = 150, True
        assert token() == second
        now_s = 170
        with pytest.raises(oauth.TokenError, match="answered 503"):
            token()
        now_s, endpoint.is_broken = 180, False
        assert token() != second


def test_an_endpoints_refusal_is_named():
    with token_endpoint(lifetime_s=100) as endpoint:
        wrong = CLIENT | {"kafka_password": "wrong"}
        with pytest.raises(oauth.TokenError, match="answered 401, 'invalid_client'"):
            token_source(kafka_oauth_token_url=endpoint.url, **wrong)()


def test_a_token_file_is_read_for_each_connection(tmp_path):
    token = token_source(kafka_oauth_token_file=tmp_path / "token")
    with pytest.raises(oauth.TokenError, match="cannot read"):
        token()
    for text in ("first", "second"):
        (tmp_path / "token").write_text(f"{text}\n")
        assert token() == text
    (tmp_path / "token").write_text("two\nlines")
    with pytest.raises(oauth.TokenError, match="must hold the token alone"):
        token()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (OAUTH, "needs either"),
        (OAUTH | {"kafka_oauth_token_url": "http://127.0.0.1/"}, "needs the client's id"),
        ({"kafka_oauth_token_file": "token"}, "needs KLAMM_KAFKA_PROTOCOL=SASL_SSL"),
        (OAUTH | {"kafka_oauth_extensions": "a-b=c"}, "'a-b' is not a SASL extension"),
    ],
)
def test_oauth_settings_that_cannot_work_are_refused(settings, cause):
    with pytest.raises(BadInputError, match=cause):
        security_options(ServiceSettings(**settings))


def test_tls_checks_the_name_and_the_chain_but_not_as_strictly_as_python_3_13(monkeypatch):
    stock = ssl.create_default_context

    def as_in_python_3_13(**options):
        context = stock(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    context = security_options(ServiceSettings(kafka_protocol="SSL"))["ssl_context"]
    assert (context.check_hostname, context.verify_mode) == (True, ssl.CERT_REQUIRED)
    assert not context.verify_flags & ssl.VERIFY_X509_STRICT
