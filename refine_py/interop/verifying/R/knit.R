# Runs an R Markdown file's chunks as knitting does. Its page, figures and cache go to a scratch
# folder, so the user's own stay as they are and every chunk runs.
local({
  document <- normalizePath(Sys.getenv("REFINE_VERIFY_DOCUMENT"), "/")
  if (!requireNamespace("knitr", quietly = TRUE)) stop("run install.packages(\"knitr\") first")
  declared <- knitr::knit_params(readLines(document, encoding = "UTF-8", warn = FALSE))
  if (length(declared)) assign("params", lapply(declared, `[[`, "value"), globalenv())
  dir.create(scratch <- tempfile())
  setwd(dirname(document))
  knitr::opts_knit$set(base.dir = scratch, rmarkdown.pandoc.to = "html")
  knitr::opts_chunk$set(error = FALSE)
  knitr::opts_hooks$set(cache = function(options) replace(options, "cache", FALSE))
  page <- knitr::knit(document, file.path(scratch, "page.md"), quiet = TRUE, envir = globalenv())
  writeLines(readLines(page))
})
