#include "wrappers/form.h"

#include <vector>

namespace fusee::wrappers {
namespace {

/// Never destroyed: a language's family may outlive its interpreter.
std::vector<std::unique_ptr<const Family>>& families() {
  static auto& all = *std::make_unique<std::vector<std::unique_ptr<const Family>>>().release();
  return all;
}

}  // namespace

void add_family(std::unique_ptr<const Family> family) { families().push_back(std::move(family)); }

const Family* family_of(const at::Tensor& tensor) {
  for (const std::unique_ptr<const Family>& family : families()) {
    if (family->owns(tensor)) return family.get();
  }
  return nullptr;
}

}  // namespace fusee::wrappers
