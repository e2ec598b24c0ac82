library(REFINE)
source("helpers.R")

study <- read.csv("study.csv")
items <- grep("^item", names(study), value = TRUE)
first <- study[study$week == 0, ]
Y0 <- as.matrix(first[c(items, "age")])
followups <- lapply(c(4, 8), function(week) visit_of(study[study$week == week, ], first$id, items))

set.seed(11)
fit <- refine_fit(Y0, followups, z_idx = ncol(Y0), ntree = 50)
total <- sapply(1:8, function(k) sum(refine_predict(fit, Y0[k, , drop = FALSE])[[2]]))
write.csv(data.frame(id = first$id[1:8], total, high = total > 3), "totals.csv")
