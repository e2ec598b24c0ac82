# R runs this in place of the user's start-up file, which it runs in turn.
local({
  own <- c(Sys.getenv("REFINE_VERIFY_PROFILE"), ".Rprofile", "~/.Rprofile")
  own <- own[file.exists(own)]
  library <- Sys.getenv("REFINE_VERIFY_LIBRARY")
  .libPaths(c(library, .libPaths()))
  for (package in c("REFINE", "refinepy")) loadNamespace(package, lib.loc = library)
  if (length(own)) sys.source(own[1L], globalenv())
  asNamespace("REFINE")$watch()
})
