#include "codegen/generator.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Target/TargetMachine.h>

#include "codegen/emit.h"
#include "codegen/llvm_use.h"
#include "support/debug.h"

namespace fusee::codegen {
namespace {

void verify_module(const llvm::Module& module) {
  std::string problems;
  llvm::raw_string_ostream report(problems);
  if (llvm::verifyModule(module, &report)) throw Error("fusee generated invalid code: " + problems);
}

}  // namespace

/// LLVM is built without exceptions, so one that passes through it leaves its objects half changed, and destroying them
/// could crash. They are therefore held by plain pointers while LLVM works, and abandoned if it throws.
struct Generator::BackEnd {
  std::unique_ptr<llvm::TargetMachine> target;
  llvm::LLVMContext context;
  llvm::SmallVector<char, 0> output;
  llvm::raw_svector_ostream stream{output};
  llvm::legacy::PassManager passes;
};

std::string kernel_name(size_t index) { return "fusee_kernel_" + std::to_string(index); }

Generator::Generator(const Machine& machine, llvm::CodeGenFileType form) : math_(machine.math), form_(form) {
  const LlvmUse use;
  auto* back_end = new BackEnd{check(llvm::orc::JITTargetMachineBuilder(machine.builder).createTargetMachine())};
  back_end->context.setDiscardValueNames(true);
  // The builder has already shared and hoisted what it can, so no pass runs but the back end's.
  if (back_end->target->addPassesToEmitFile(back_end->passes, back_end->stream, nullptr, form))
    throw Error("LLVM cannot emit code for this CPU.");
  back_end_.reset(back_end);
}

Generator::~Generator() {
  const LlvmUse use;
  back_end_.reset();
}

std::string Generator::generate(std::span<const loops::Nest* const> nests) {
  const LlvmUse use;
  BackEnd* back_end = back_end_.release();
  auto* module = new llvm::Module("fusee", back_end->context);
  module->setDataLayout(back_end->target->createDataLayout());
  module->setTargetTriple(back_end->target->getTargetTriple().str());
  for (size_t i = 0; i < nests.size(); ++i) emit_kernel(*module, kernel_name(i), *nests[i], math_);
  verify_module(*module);
  if (form_ == llvm::CodeGenFileType::ObjectFile && debugging("llvm")) module->print(llvm::errs(), nullptr);

  back_end->output.clear();
  back_end->passes.run(*module);
  delete module;
  back_end_.reset(back_end);
  return {back_end->output.data(), back_end->output.size()};
}

}  // namespace fusee::codegen
