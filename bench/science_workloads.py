"""Ordinary programs around scikit-learn, scipy and statsmodels, which know nothing of cachegemm.

They were chosen before any was timed, as common work on dense data, and stay whether they gain or
not. Only the numbers of samples were scaled afterwards, for runs of 0.2 to 0.6 s. Iterations are
capped, so that rounding cannot change the amount of work.

For each name on standard input this runs that program, and prints its seconds and a figure that
depends on its products.
"""

import warnings

import numpy as np
import statsmodels.api as sm
from on_request import serve
from scipy import optimize, signal
from scipy.sparse.linalg import svds
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs, make_classification, make_low_rank_matrix, make_regression
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier


def classes(samples, features):
    return make_classification(
        samples, features, n_informative=features // 4, n_classes=10, random_state=0
    )


def clustering():
    x = make_blobs(100_000, 50, centers=100, cluster_std=8, random_state=0)[0]
    return lambda: KMeans(20, max_iter=30, tol=0, random_state=0).fit(x).inertia_


def pca():
    x = classes(20_000, 784)[0]
    return lambda: abs(PCA(50, random_state=0).fit_transform(x)).mean()


def logistic_regression():
    x, y = classes(20_000, 200)
    return lambda: abs(LogisticRegression(max_iter=30, tol=0).fit(x, y).coef_).sum()


def ridge_cross_validation():
    x, y = make_regression(20_000, 300, noise=50, random_state=0)
    return lambda: cross_val_score(Ridge(), x, y).mean()


def nearest_neighbours():
    x, y = classes(35_000, 64)
    model = KNeighborsClassifier()
    return lambda: model.fit(x[5000:], y[5000:]).score(x[:5000], y[:5000])


def perceptron():
    x, y = classes(10_000, 100)
    return lambda: MLPClassifier((128, 64), max_iter=5, random_state=0).fit(x, y).loss_


def gaussian_mixture():
    x = make_blobs(10_000, 30, centers=20, cluster_std=6, random_state=0)[0]
    return lambda: GaussianMixture(8, max_iter=10, tol=0, random_state=0).fit(x).lower_bound_


def least_squares():
    rng = np.random.default_rng(0)
    t = np.linspace(0, 100, 8000)[:, None]
    truth = np.array([rng.uniform(1, 3, 10), np.arange(5, 100, 10), rng.uniform(1, 2, 10)]).ravel()

    def peaks(parameters):
        heights, centres, widths = parameters.reshape(3, -1)
        return np.exp(-(((t - centres) / widths) ** 2)) @ heights

    y = peaks(truth) + rng.normal(0, 0.1, len(t))
    return lambda: optimize.least_squares(lambda p: peaks(p) - y, truth + 0.5, max_nfev=8).cost


def truncated_svd():
    x = make_low_rank_matrix(5000, 1000, effective_rank=30, random_state=0)
    return lambda: svds(x, 20, random_state=0)[1].sum()


def robust_ols():
    x, y = make_regression(100_000, 50, noise=50, random_state=0)
    return lambda: sm.OLS(y, sm.add_constant(x)).fit(cov_type="HC1").bse.sum()


def logit():
    x, y = make_classification(100_000, 40, n_informative=10, n_redundant=0, random_state=0)
    return lambda: sm.Logit(y, sm.add_constant(x)).fit(disp=False).bse.sum()


def seasonal_arima():
    noise = np.random.default_rng(0).standard_normal(300)
    y = signal.lfilter([1, 0.3], [1, -0.6], noise).cumsum() + 5 * np.sin(np.arange(300) * np.pi / 6)
    model = sm.tsa.SARIMAX(y, order=(1, 1, 1), seasonal_order=(0, 1, 1, 12))
    return lambda: model.fit(disp=False, maxiter=8).llf


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # about the capped iterations
    warnings.showwarning = lambda *_: None  # statsmodels switches its own back on
    serve(lambda name: globals()[name]())
