import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn import mixture

from streamml import Features, InputError
from streamml.cluster import GaussianMixture
from tests.cluster.helpers import centres_of, fitted

MEANS = np.array([[0.0, 0.0, 500.0], [3.0, -3.0, 900.0]])
COVARIANCES = np.array([[[4, 3.4, 0], [3.4, 4, 0], [0, 0, 1e4]], [[1, -0.6, 20], [-0.6, 1, 0], [20, 0, 4e3]]])


def draw(n_rows, absent=0.0):
    rng = np.random.default_rng(0)
    both = [rng.multivariate_normal(mean, cov, n_rows) for mean, cov in zip(MEANS, COVARIANCES, strict=True)]
    X = np.where(rng.random((n_rows, 1)) < 0.7, *both)
    return np.where(rng.random(X.shape) < absent, np.nan, X)


def parameters(model):
    covariances = [[list(row.values()) for row in matrix.values()] for matrix in model.covariances.values()]
    return np.array(list(model.weights.values())), centres_of(model), np.array(covariances)


@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_one_pass_is_as_likely_as_batch_em(covariance):
    X = draw(20_000)
    ours = fitted(GaussianMixture(2, covariance), X).log_likelihood_many(X).mean()
    theirs = mixture.GaussianMixture(2, covariance_type=covariance, tol=1e-5, random_state=0).fit(X).score(X)
    assert ours == pytest.approx(theirs, abs=0.002)


@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_answers_are_the_marginal_densities_of_the_present_values(covariance):
    X = draw(1024, absent=0.25)
    model = fitted(GaussianMixture(2, covariance), X)
    for x in X[~np.isnan(X).all(axis=1)][:40]:
        has = ~np.isnan(x)
        joint = [
            np.log(weight) + multivariate_normal(mean[has], cov[np.ix_(has, has)]).logpdf(x[has])
            for weight, mean, cov in zip(*parameters(model), strict=True)
        ]
        row = dict(enumerate(x))
        assert model.log_likelihood_one(row) == pytest.approx(logsumexp(joint), rel=1e-9)
        assert list(model.predict_proba_one(row).values()) == pytest.approx(np.exp(joint - logsumexp(joint)))
        assert model.predict_one(row) == np.argmax(joint)


def test_absent_values_bias_no_parameter():
    weights, means, covariances = parameters(fitted(GaussianMixture(2), draw(30_000, absent=0.3)))
    order, units = np.argsort(-weights), np.sqrt(COVARIANCES.diagonal(axis1=1, axis2=2))
    np.testing.assert_allclose(weights[order], [0.7, 0.3], atol=0.015)
    assert np.abs((means[order] - MEANS) / units).max() < 0.06
    assert np.abs((covariances[order] - COVARIANCES) / units[:, None] / units[:, :, None]).max() < 0.08


def test_a_wild_row_is_unlikely_and_an_untrained_model_has_no_opinion():
    model = GaussianMixture(2)
    assert model.predict_proba_one({}) == {0: 0.5, 1: 0.5} and np.isnan(model.log_likelihood_one({}))
    fitted(model, draw(500))
    assert model.log_likelihood_one({0: 1e300}) < model.log_likelihood_one({0: 1e4}) < -1e6
    assert sum(model.predict_proba_one({0: 1e300, 1: -1e300}).values()) == pytest.approx(1)


def test_equal_columns_of_any_size_stay_finite():
    X = np.repeat(draw(300)[:, :1], 3, axis=1) * 1e12
    model = fitted(GaussianMixture(2, batch_size=20, sample_size=60, features=Features(scale=False)), X)
    assert np.isfinite(model.log_likelihood_many(X)).all()


def test_limits_are_stated():
    with pytest.raises(InputError, match="256 columns"):
        GaussianMixture().learn_many(np.ones((2, 257)))
    with pytest.raises(InputError, match="no text"):
        GaussianMixture(features=Features(text="title"))
