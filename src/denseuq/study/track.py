"""denseuq track: copy a study's runs to MLflow."""

from denseuq.errors import InputError
from denseuq.study.layout import Layout
from denseuq.study.tracking.sync import sync


def track(study: str) -> int:
    try:
        return sync(Layout(study))
    except ImportError:
        raise InputError("MLflow is not installed; install the `study` extra") from None
    except Exception as error:  # MLflow passes on those of its many back ends
        raise InputError(f"cannot write to MLflow; check MLFLOW_TRACKING_URI ({error})") from error
