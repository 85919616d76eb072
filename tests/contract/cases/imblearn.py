from streamml import Features, imblearn
from streamml.linear_model import LogisticRegression, RankSVM
from tests.contract.case import Case

SMALL = Features(bits=12)
MOSTLY_POSITIVE = {False: 0.25, True: 0.75}


def logistic():
    return LogisticRegression(features=SMALL)


CASES = [
    Case("RankSVM", lambda: RankSVM(buffer_size=20, n_pairs=2, features=SMALL)),
    Case("RandomOverSampler", lambda: imblearn.RandomOverSampler(logistic(), MOSTLY_POSITIVE)),
    Case("EasyEnsemble", lambda: imblearn.EasyEnsemble(logistic(), 2, MOSTLY_POSITIVE)),
    Case("SMOTE", lambda: imblearn.SMOTE(logistic(), buffer_size=20, desired_dist=MOSTLY_POSITIVE)),
]
