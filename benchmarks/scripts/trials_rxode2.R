# W7 with rxode2, data.table and lm. Arguments: number of trials, file for the results.
arguments <- commandArgs(trailingOnly = TRUE)
suppressPackageStartupMessages({library(rxode2); library(data.table)})
setRxThreads(1L)
setDTthreads(1L)
model <- rxode2("C = linCmt(CL, V2, Q, V3, KA)
                 f(depot) = F1*(t < 336) + F2*(t >= 336)")
started <- proc.time()[["elapsed"]]

set.seed(20180921)
n <- as.integer(arguments[1]) * 24
times <- c(0, 0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 36, 48, 72)
sampled <- c(times, 336 + times)
events <- et(amt = 100, ii = 336, addl = 1) |> et(time = sampled)
eta <- function(variance) exp(rnorm(n, sd = sqrt(variance)))
size <- runif(n, 50, 100) / 70
subjects <- data.frame(
  CL = 5 * size^0.75 * eta(0.09), V2 = 50 * size * eta(0.04), KA = 1.2 * eta(0.25),
  Q = 8 * size^0.75, V3 = 100 * size * eta(0.09), F1 = eta(0.04), F2 = eta(0.04)
)
data <- rxSolve(model, subjects, events, cores = 1L, returnType = "data.table")
data[, `:=`(period = 1L + (time >= 336), C = C * (1 + rnorm(.N, sd = 0.2)))]

# Linear up and logarithmic down, on whole columns, since that is far faster than by group.
data <- data[C > 0 | time %in% c(0, 336)]
data[, `:=`(before = shift(C), width = time - shift(time))]
data[, area := fifelse(C < before & C > 0, width * (before - C) / log(before / C),
                       width * (before + C) / 2)]
data[time %in% c(0, 336), area := 0]
nca <- data[, .(auc = sum(area), cmax = max(C)), by = .(sim.id, period)]
nca[, `:=`(trial = (sim.id - 1L) %/% 24L, test = (sim.id + period) %% 2L)]
passed <- nca[, {
  fit <- lm(log(cbind(auc, cmax)) ~ test + period + factor(sim.id))
  half <- qt(0.95, fit$df.residual) * sqrt(diag(vcov(fit))[c("auc:test", "cmax:test")])
  as.list(abs(coef(fit)["test", ]) + half <= log(1.25))
}, by = trial]
seconds <- proc.time()[["elapsed"]] - started
cat(seconds, mean(passed$auc), mean(passed$cmax), "\n", file = arguments[2], append = TRUE)
