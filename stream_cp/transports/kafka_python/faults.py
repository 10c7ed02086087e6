"""Sorts kafka-python's errors into those that pass and those that are the user's to fix."""

from collections.abc import Iterator
from contextlib import contextmanager

from kafka import errors

from stream_cp.errors import UserError
from stream_cp.transports import options
from stream_cp.transports.base import Interrupted

_LOGIN = (
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
)
_REFUSED = (
    errors.InconsistentGroupProtocolError,
    errors.InvalidConfigurationError,
    errors.InvalidRecordError,
    errors.InvalidReplicationFactorError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTimestampError,
    errors.InvalidTopicError,
    errors.InvalidTransactionTimeoutError,
    errors.PolicyViolationError,
    errors.UnsupportedCodecError,
)


def fault(error: Exception) -> UserError | Interrupted:
    if isinstance(error, _LOGIN):
        return options.login_refused(error)
    # The handshake's own error survives only as text.
    if "CERTIFICATE" in str(error):
        return options.certificate_refused(error)
    if isinstance(error, errors.AuthorizationError):
        return options.access_refused(error)
    if isinstance(error, errors.MessageSizeTooLargeError | errors.RecordListTooLargeError):
        return options.size_refused(error)
    if isinstance(error, _REFUSED):
        return options.request_refused(error)
    if isinstance(error, errors.CorruptRecordError) and "UnicodeDecodeError" in str(error):
        return UserError(
            "kafka-python cannot read past a header name that is not UTF-8; use --client confluent"
        )
    if isinstance(error, errors.KafkaConfigurationError):
        return UserError(f"kafka-python refused its settings ({error}); check each --kafka-option")
    return Interrupted(str(error))


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except (errors.KafkaError, OSError) as error:
        raise fault(error) from None
