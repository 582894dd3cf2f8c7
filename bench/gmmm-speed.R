# GMMM beside r.jive and GFA, each at its defaults. A peer is stopped after RANKFOLD_PEER_SECONDS,
# and its time is then a lower bound. rankfold takes its AVX2 path.
source("bench/common.R")

timeout <- as.numeric(Sys.getenv("RANKFOLD_PEER_SECONDS", "300"))
time_peer <- function(action) time_with_timeout(action, timeout)

clips <- read_real_data("speech")
cases <- list(
  `speech, 10 dB` = if (!is.null(clips)) simulate_speech_blocks(clips, 10),
  BRCA = lapply(load_package_data("BRCA_data", "r.jive", "Data"), function(x) unname(t(x)))
)
print_table(
  paste("Seconds; peers are stopped at", timeout),
  Map(
    function(blocks, name) {
      if (is.null(blocks)) {
        return(NULL)
      }
      rankfold_seconds <- time_fastest_run(function() gmmm(blocks), budget = 10)
      jive <- time_peer(function() r.jive::jive(lapply(blocks, t), showProgress = FALSE))
      gfa <- time_peer(function() {
        GFA::gfa(GFA::normalizeData(blocks, type = "center")$train, GFA::getDefaultOpts())
      })
      list(
        data = name,
        rankfold = rankfold_seconds,
        r.jive = jive,
        GFA = gfa,
        faster = min(jive, gfa) / rankfold_seconds
      )
    },
    cases,
    names(cases)
  )
)
