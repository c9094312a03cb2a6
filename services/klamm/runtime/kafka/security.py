"""Turns the settings for TLS and SASL into aiokafka's options."""

import ssl
from typing import Any

from klamm.errors import BadInputError
from klamm.service.settings import ServiceSettings


def security_options(settings: ServiceSettings) -> dict[str, Any]:
    options: dict[str, Any] = {"security_protocol": settings.kafka_protocol}
    if settings.kafka_protocol.endswith("SSL"):
        options["ssl_context"] = _tls_context(settings)
    is_sasl = settings.kafka_protocol.startswith("SASL")
    is_oauth = is_sasl and settings.kafka_sasl_mechanism == "OAUTHBEARER"
    if (settings.kafka_oauth_token_url or settings.kafka_oauth_token_file) and not is_oauth:
        raise BadInputError(
            "KLAMM_KAFKA_OAUTH_* needs KLAMM_KAFKA_PROTOCOL=SASL_SSL "
            "and KLAMM_KAFKA_SASL_MECHANISM=OAUTHBEARER"
        )
    if is_oauth:
        # Only now, so that no other service pays for loading an HTTP client.
        from klamm.runtime.kafka.oauth import token_provider

        options["sasl_mechanism"] = settings.kafka_sasl_mechanism
        options["sasl_oauth_token_provider"] = token_provider(settings)
    elif is_sasl:
        if not settings.kafka_username or not settings.kafka_password:
            raise BadInputError("SASL needs KLAMM_KAFKA_USERNAME and KLAMM_KAFKA_PASSWORD")
        options["sasl_mechanism"] = settings.kafka_sasl_mechanism
        options["sasl_plain_username"] = settings.kafka_username
        options["sasl_plain_password"] = settings.kafka_password.get_secret_value()
    elif settings.kafka_password:
        raise BadInputError("KLAMM_KAFKA_PASSWORD needs KLAMM_KAFKA_PROTOCOL=SASL_SSL")
    return options


def _tls_context(settings: ServiceSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
        if settings.kafka_cert_file:
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file)
    except OSError as error:
        raise BadInputError(
            f"cannot load KLAMM_KAFKA_CA_FILE, _CERT_FILE or _KEY_FILE: {error}"
        ) from None
    # Python 3.13 sets this. It refuses an authority that lacks an extension such as keyUsage, as
    # those of `openssl req -x509` do, which Java, librdkafka and earlier Pythons accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
