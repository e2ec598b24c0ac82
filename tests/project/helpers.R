visit_of <- function(rows, ids, items) list(Yt = as.matrix(rows[items]), idx0 = match(rows$id, ids))
