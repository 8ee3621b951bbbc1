# Draws the synthetic samples in this folder and records what bnlearn makes of them.
#
#   Rscript tests/bnlearn/freeze.R .venv/lib/python3.14/site-packages/pgmpy/utils/example_models
#
# Needs bnlearn 5.1 and jsonlite. The argument is the folder of pgmpy 1.1.2 that holds asia.bif.gz and the others.
# Columns are put in name order, because bnlearn breaks ties by column order and bncore by name.

library(bnlearn)
stopifnot(packageVersion("bnlearn") == "5.1")

networks <- commandArgs(trailingOnly = TRUE)[1]
here <- dirname(sub("--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
ROWS <- c(asia = 5000, alarm = 5000, insurance = 3000, child = 2000)
SCORES <- c("loglik", "aic", "bic", "k2", "bde", "bds")
TESTS <- c("mi", "x2", "mi-adf", "x2-adf")
CONSTRAINT <- c("pc.stable", "gs", "iamb", "fast.iamb", "inter.iamb", "mmpc", "si.hiton.pc")
RESTRICT <- c(mmhc = "mmpc", rsmax2 = "si.hiton.pc", h2pc = "hpc")

# "A>B" is an arc and "A-B" an undirected edge.
links <- function(graph) {
  edges <- undirected.arcs(graph)
  edges <- edges[match(edges[, 1], nodes(graph)) < match(edges[, 2], nodes(graph)), , drop = FALSE]
  arcs <- directed.arcs(graph)
  I(c(paste(arcs[, 1], arcs[, 2], sep = ">"), paste(edges[, 1], edges[, 2], sep = "-")))
}

describe <- function(graph, rows, truth) {
  scores <- sapply(SCORES, function(type) score(graph, rows, type = type), simplify = FALSE)
  scores$bde10 <- score(graph, rows, type = "bde", iss = 10)
  scores$bds10 <- score(graph, rows, type = "bds", iss = 10)
  list(arcs = links(graph), cpdag = links(cpdag(graph)), shd = shd(graph, truth), scores = scores)
}

question <- function(size, rows) {
  picked <- sample(names(rows), size + 2)
  given <- picked[-(1:2)]
  answer <- function(test) {
    result <- if (size) ci.test(picked[1], picked[2], given, rows, test) else ci.test(picked[1], picked[2], data = rows, test = test)
    unname(c(result$statistic, result$parameter[1], result$p.value))
  }
  c(list(x = picked[1], y = picked[2], given = I(given)), sapply(TESTS, answer, simplify = FALSE))
}

learners <- function(rows, test, alpha) {
  options <- list(test = test, alpha = alpha)
  constraint <- function(name) links(suppressWarnings(do.call(name, c(list(rows), options))))
  hybrid <- function(restrict) links(rsmax2(rows, restrict = restrict, maximize = "hc", restrict.args = options))
  graphs <- c(sapply(CONSTRAINT, constraint, simplify = FALSE), lapply(RESTRICT, hybrid))
  c(options, list(graphs = graphs, hpc = links(do.call(hpc, c(list(rows), options)))))
}

for (name in names(ROWS)) {
  set.seed(1)
  bif <- tempfile()
  writeLines(readLines(file.path(networks, paste0(name, ".bif.gz"))), bif)
  network <- read.bif(bif)
  rows <- rbn(network, ROWS[[name]])
  rows <- rows[sort(names(rows), method = "radix")]
  rows[] <- lapply(rows, function(column) factor(as.integer(column)))  # states are numbered; unseen ones are dropped
  write.csv(rows, xzfile(file.path(here, paste0(name, ".csv.xz"))), row.names = FALSE, quote = FALSE)

  truth <- empty.graph(names(rows))
  arcs(truth) <- arcs(network)
  random <- random.graph(sample(names(rows)), 2, prob = 3 / ncol(rows))
  graphs <- list(true = truth, empty = empty.graph(names(rows)), hc = hc(rows), tabu = tabu(rows))
  graphs$hc.bde <- hc(rows, score = "bde")
  graphs$hc.two.parents <- hc(rows, score = "aic", maxp = 2)
  for (i in 1:2) {
    graphs[[paste0("random", i)]] <- empty.graph(names(rows))
    arcs(graphs[[paste0("random", i)]]) <- arcs(random[[i]])
  }
  results <- list(
    graphs = lapply(graphs, describe, rows, truth),
    tests = lapply(rep(0:5, each = 5), question, rows),
    learners = list(learners(rows, "mi", 0.05), learners(rows, "x2", 0.01))
  )
  jsonlite::write_json(results, file.path(here, paste0(name, ".json")), auto_unbox = TRUE, digits = NA, pretty = TRUE)
}
