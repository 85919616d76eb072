"""Missed spam against the table's size and against the labels a user gave, on simulated users.

python -m replay.benchmarks.spam_users [USERS [CHART.png]]
"""

import sys

import numpy as np

from replay.benchmarks.harness import SCRATCH, show
from replay.mail_users import Population
from streamml.spam import SpamFilter

BITS = (16, 18, 20, 22, 24, 26)
GROUPS = {"0": 0, "1": 1, "2-3": 2, "4-7": 4, "8-15": 8, "16-31": 16, "32-63": 32, "64+": 64}  # labels given
TESTED = 4000  # messages for each group


def missed(scores, is_spam):
    """Which spam stays under the one threshold that flags 1% of all this ham."""
    return is_spam & (scores <= np.quantile(scores[~is_spam], 0.99))


def simulate(n_users):
    """The percentage of spam missed in each group, by (personal, bits)."""
    people = Population(n_users)
    lessons = people.mail_for(people.labellers(n_users + max(n_users // 2, 20_000)), mislabelled=True)
    group_of = np.digitize(np.bincount(lessons.users, minlength=2 * n_users), list(GROUPS.values())) - 1
    test = people.mail_for(
        np.concatenate([people.rng.choice(np.flatnonzero(group_of == g), TESTED) for g in range(len(GROUPS))])
    )
    results = {}
    show("filter", "bits", "all", *(f"{name} labels" for name in GROUPS))
    for bits in BITS:
        for personal in (False, True):
            model, columns = SpamFilter(bits), ["text", "user"][: 1 + personal]
            model.learn_many(lessons.table.select(columns), lessons.is_spam)
            scores = model.predict_proba_many(test.table.select(columns))["True"].to_numpy()
            by_group = [
                flags.reshape(-1, TESTED).sum(axis=1)
                for flags in (missed(scores, test.is_spam), test.is_spam)
            ]
            shares = results[personal, bits] = 100 * by_group[0] / by_group[1]
            show("personal" if personal else "global", bits, *(f"{s:.1f}" for s in (shares.mean(), *shares)))
    return results


def draw(results, n_users, path):
    from matplotlib.figure import Figure

    figure = Figure((8, 3), dpi=90, layout="constrained")
    by_bits, by_labels = figure.subplots(1, 2, sharey=True)
    for personal, name in ((False, "global"), (True, "personal")):
        by_bits.plot(BITS, [results[personal, bits].mean() for bits in BITS], "o-", label=name)
        by_labels.plot(list(GROUPS), results[personal, 22], "o-", label=f"{name}, 22 bits")
    by_labels.plot(list(GROUPS), results[True, 26], "o--", color="C1", label="personal, 26 bits")
    by_bits.set(xlabel="bits", ylabel="% of spam missed at 1% flagged ham", ylim=(0, None))
    by_labels.set(xlabel="labels that the user gave")
    by_bits.legend(frameon=False)
    by_labels.legend(frameon=False)
    figure.suptitle(f"{n_users:,} simulated users", fontsize="medium")
    figure.savefig(path)


def main(n_users=10_000, path=SCRATCH / "spam-users.png"):
    SCRATCH.mkdir(parents=True, exist_ok=True)
    draw(simulate(int(n_users)), int(n_users), path)
    print(f"chart: {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
