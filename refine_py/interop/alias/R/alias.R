# Taken on loading, so that the alias stays right when refinepy is installed again.
.onLoad <- function(libname, pkgname) {
  ours <- loadNamespace("refinepy", lib.loc = c(libname, .libPaths()))
  list2env(mget(getNamespaceExports(ours), ours), asNamespace(pkgname))
}

.onAttach <- function(libname, pkgname) asNamespace("refinepy")$attach_forests()
