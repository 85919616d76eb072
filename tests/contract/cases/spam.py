from streamml.spam import SpamFilter
from tests.contract.case import Case, text_rows


def rows_of_users(n_rows, seed):
    rows, scores = text_rows(n_rows, seed)
    return [row | {"user": ("a", "b", None)[index % 3]} for index, row in enumerate(rows)], scores


CASES = [Case("SpamFilter", lambda: SpamFilter(14), rows_of_users, n_rows=100, bad_values=())]
