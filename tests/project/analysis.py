import pandas as pd

import refine_py as rp

table = pd.read_csv("study.csv")
study = rp.read_study(table, id="id", visit="week", items="item*", covariates="age")
model = rp.refine_fit(study.Y0, study.followups, study.z_idx, ntree=50, seed=11)
total = rp.refine_predict(model, study.Y0[:8])[1].sum(axis=1)
pd.DataFrame({"id": study.ids[:8], "total": total, "high": total > 3}).to_parquet("totals.parquet")
