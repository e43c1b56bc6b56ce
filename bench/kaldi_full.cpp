// Times Kaldi's exact E-step for full covariances, with the library call that fgmm-global-acc-stats makes
// when it has no Gaussian selection. Packaged builds of Kaldi lack that program.
// covariance.py compiles and runs it: kaldi_full MODEL ROWS.
#include <gmm/full-gmm.h>
#include <gmm/mle-full-gmm.h>
#include <util/kaldi-io.h>

#include <chrono>
#include <cstdio>

int main(int count, char** words) {
  if (count != 3) return 2;
  kaldi::FullGmm model;
  kaldi::Matrix<float> rows;
  kaldi::ReadKaldiObject(words[1], &model);
  kaldi::ReadKaldiObject(words[2], &rows);

  kaldi::AccumFullGmm sums(model, kaldi::kGmmAll);
  const auto began = std::chrono::steady_clock::now();
  double score = 0;
  for (int row = 0; row < rows.NumRows(); ++row) score += sums.AccumulateFromFull(model, rows.Row(row), 1);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - began;
  std::printf("{\"log_likelihood\": %.9g, \"seconds\": %.9g}\n", score / rows.NumRows(), taken.count());
}
