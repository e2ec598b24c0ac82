"""Who was used at each visit, and why the others were not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from refine_py.base.arrays import Bools
from refine_py.base.wording import by_front, counted, listing, option
from refine_py.core.cohort import Visit
from refine_py.errors import InputError
from refine_py.tables.layouts.records import Records
from refine_py.tables.layouts.rows import most_gaps, shown
from refine_py.tables.spec import TableSpec


@dataclass(frozen=True)
class Account:
    """One visit's rows: those used, and why the others were not. It holds no ids."""

    visit: str
    rows: int
    used: int
    imputed: int
    incomplete: int
    no_baseline: int
    # How many incomplete rows lack each column.
    blamed: dict[str, int]


def accounting_table(accounts: tuple[Account, ...]) -> pd.DataFrame:
    table = pd.DataFrame(accounts, columns=list(Account.__annotations__)).set_index("visit")
    table["blamed"] = [
        listing((f"{name} ({count})" for name, count in account.blamed.items()), 5)
        for account in accounts
    ]
    return table


def remedies(blamed: Collection[str], spec: TableSpec, fillable: bool, usable: bool) -> list[str]:
    """The options that would keep rows which lack these columns."""
    found = [f"{option('incomplete', 'use')} to use every answer"] if usable else []
    if fillable:
        found.append(f"{option('incomplete', 'impute')} to fill scattered missing items")
    if any(name in spec.covariates for name in blamed):
        keep = option("na_action", "na.impute")
        both = by_front(
            f"{option('missing_covariates', 'keep')}, and {keep} to the fit,", terminal=keep
        )
        found.append(f"{both} to keep those who lack a covariate")
    return found


class Ledger:
    """Decides which rows are complete enough to use, and keeps the account."""

    def __init__(self, records: Records, incomplete: str) -> None:
        self.records, self.incomplete = records, incomplete
        self.accounts: list[Account] = []
        # Whether imputing would keep any row that is now left out.
        self.fillable = False
        self.left_out = list(records.passed_over)
        # Answers in all, and those that `incomplete="use"` would keep.
        self.given = self.lost = 0

    def share_lost(self) -> str:
        share = self.lost / max(self.given, 1)
        size = f"{share:.0%}" if share >= 0.01 else "under 1%"
        return f" That is {size} of the answers given." if share else ""

    def admit(self, visit: Visit, gaps: Bools, imputed: Bools, has_baseline: Bools) -> Bools:
        """`gaps` marks the cells of `visit.items` that are missing even after imputation."""
        names, ids = np.array(visit.items), self.records.keys[visit.rows]
        incomplete = gaps.any(axis=1) & has_baseline
        blamed = Counter(names[np.nonzero(gaps[incomplete])[1]].tolist()).most_common()
        lacking = np.isnan(visit.values[incomplete]).sum(axis=1)
        fillable = (
            self.incomplete != "impute"
            and ((lacking > 0) & (lacking <= most_gaps(visit.values.shape[1]))).any()
        )
        self.fillable |= bool(fillable)
        if blamed and self.incomplete == "error":
            who = shown(ids[incomplete & gaps[:, visit.items.index(blamed[0][0])]])
            kind = "item" if blamed[0][0] in self.records.spec.items else "covariate"
            raise InputError(
                f"visit {visit.label}: {kind} {blamed[0][0]!r} is missing for "
                f"{counted(len(who), 'subject')} (ids {listing(who)}); "
                f"pass {option('incomplete', 'drop')} to leave them out of this visit, or "
                f"{option('incomplete', 'use')} to use the answers that they gave"
            )
        strays = self.records.without_baseline.get(visit.label, [])
        self.left_out += [(key, visit.label, "no baseline row") for key in strays]
        self.left_out += [
            (key, visit.label, "incomplete baseline") for key in shown(ids[~has_baseline])
        ]
        self.left_out += [
            (key, visit.label, f"missing {listing(names[row], len(names))}")
            for key, row in zip(shown(ids[incomplete]), gaps[incomplete], strict=True)
        ]
        used = has_baseline & ~incomplete
        answers = (~np.isnan(visit.values)).sum(axis=1)
        has_any = ~np.isnan(self.records.answers[visit.rows]).all(axis=1)
        self.given += int(answers.sum())
        self.lost += int(answers[~used & has_any].sum())
        account = Account(
            visit=visit.label,
            rows=len(used) + len(strays),
            used=int(used.sum()),
            imputed=int((used & imputed).sum()),
            incomplete=int(incomplete.sum()),
            no_baseline=int((~has_baseline).sum()) + len(strays),
            blamed=dict(blamed),
        )
        if not account.used:
            ways = remedies(account.blamed, self.records.spec, bool(fillable), self.lost > 0)
            raise InputError(
                f"visit {visit.label}: no subject can be used: {account.no_baseline} lack a usable "
                f"baseline, and {account.incomplete} are incomplete "
                f"({listing(account.blamed) or 'no item is to blame'}). Leave the visit out with "
                f"{option('visits', ...)}, or leave such columns out"
                + "".join(f"; or pass {way}" for way in ways)
            )
        self.accounts.append(account)
        return used
