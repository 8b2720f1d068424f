// Runs the classifier that save_classifier.py has saved, with no Python and none of the model's source.

#include <ATen/ops/linspace.h>
#include <fusee/error.h>
#include <fusee/saved.h>

#include <cstdlib>
#include <iostream>

namespace {

constexpr int64_t kFeatures = 16;

void classify(const fusee::Loaded& classifier, int64_t rows, double temperature) {
  const at::Tensor x = at::linspace(-1, 1, rows * kFeatures).view({rows, kFeatures});
  const at::Tensor probabilities = classifier(x, temperature);

  std::cout << rows << " row(s):" << std::fixed;
  for (const at::Tensor& probability : probabilities[-1].unbind()) std::cout << ' ' << probability.item<double>();
  std::cout << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: serve FILE\n";
    return EXIT_FAILURE;
  }
  try {
    const fusee::Loaded classifier = fusee::load(argv[1]);
    classify(classifier, /*rows=*/1, /*temperature=*/0.5);
    classify(classifier, /*rows=*/5, /*temperature=*/2.0);
  } catch (const fusee::Error& error) {
    std::cerr << error.what() << '\n';
    return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}
