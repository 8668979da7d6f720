"""scikit-learn's LassoCV with its defaults, folds in parallel. A request is an empty line."""

import os
import warnings

from protocol import load_data, serve, timed
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV
from threadpoolctl import threadpool_limits

x, y = load_data("scikit-learn")
warnings.simplefilter("ignore", ConvergenceWarning)


def respond() -> dict:
    with threadpool_limits(1), timed() as spent:
        LassoCV(n_jobs=int(os.environ["OMP_NUM_THREADS"])).fit(x, y)
    return spent


serve(respond)
