#include "codegen/loader.h"

#include <dlfcn.h>
#include <llvm/ExecutionEngine/RTDyldMemoryManager.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/Memory.h>

#include <algorithm>

#include "codegen/generator.h"
#include "codegen/llvm_use.h"
#include "loops/target.h"

namespace fusee::codegen {
namespace {

using Pages = llvm::sys::Memory;

/// Lays sections end to end, so that each is within reach of all others. Kernels have no variables and throw nothing,
/// so all of it can be sealed at once, and the unwinder need not hear of it.
class Image final : public llvm::RTDyldMemoryManager {
 public:
  explicit Image(size_t bytes) {
    std::error_code error;
    block_ = llvm::sys::OwningMemoryBlock(
        Pages::allocateMappedMemory(bytes, nullptr, Pages::MF_READ | Pages::MF_WRITE, error));
    if (error) throw std::bad_alloc();
  }

  uint8_t* allocateCodeSection(uintptr_t bytes, unsigned alignment, unsigned, llvm::StringRef) override {
    const size_t start = llvm::alignTo(used_, std::max<size_t>(alignment, loops::kCacheLine));
    if (start + bytes > block_.allocatedSize()) return nullptr;
    used_ = start + bytes;
    return static_cast<uint8_t*>(block_.base()) + start;
  }

  uint8_t* allocateDataSection(uintptr_t bytes, unsigned alignment, unsigned id, llvm::StringRef name, bool) override {
    return allocateCodeSection(bytes, alignment, id, name);
  }

  uint64_t getSymbolAddress(const std::string& name) override {
    return reinterpret_cast<uintptr_t>(dlsym(RTLD_DEFAULT, name.c_str()));
  }

  bool finalizeMemory(std::string* problem) override {
    const std::error_code error = Pages::protectMappedMemory(block_.getMemoryBlock(), Pages::MF_READ | Pages::MF_EXEC);
    if (error) *problem = error.message();
    return static_cast<bool>(error);
  }

 private:
  llvm::sys::OwningMemoryBlock block_;
  size_t used_ = 0;
};

loops::Kernel load_kernel(const std::string& object, Image& image) {
  const auto file = check(llvm::object::ObjectFile::createELFObjectFile({object, "kernel"}));
  llvm::RuntimeDyld linker(image, image);
  if (linker.loadObject(*file) != nullptr) linker.resolveRelocations();
  if (linker.hasError()) throw Error("LLVM failed: " + linker.getErrorString().str());
  return reinterpret_cast<loops::Kernel>(linker.getSymbolLocalAddress(kernel_name(0)));
}

}  // namespace

Library load_objects(std::span<const std::string> objects) {
  if (objects.empty()) return {};
  const LlvmUse use;
  // Padding and stubs take less than the headers and relocations that ask for them, but for the widest vectors'.
  // Pages that stay untouched cost nothing.
  constexpr size_t kWidestAlignment = 1024;
  size_t bytes = 0;
  for (const std::string& object : objects) bytes += 2 * object.size() + kWidestAlignment;

  const auto image = std::make_shared<Image>(bytes);
  Library library{.owner = image};
  for (const std::string& object : objects) library.kernels.push_back(load_kernel(object, *image));
  if (std::string problem; image->finalizeMemory(&problem))
    throw Error("this process may not make memory executable: " + problem + ".");
  return library;
}

}  // namespace fusee::codegen
