# R runs the file that R_TESTS names before any start-up file, even under --vanilla. So the script's
# process and its workers are watched, while the user's .Renviron and .Rprofile work as ever.
if (dir.exists(Sys.getenv("REFINE_VERIFY_TRACE"))) local(envir = new.env(parent = baseenv()), {
  for (file in c("values.R", "calls.R", "files.R", "watching.R")) {
    eval(parse(file.path(Sys.getenv("REFINE_VERIFY_CODE"), file), keep.source = FALSE))
  }
  # A second run keeps a level that the original loses, so that its objects and files can be equal.
  options(refine_py.intercept = "r")
  watch()
})
