#include "codegen/jit.h"

#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/SmallVectorMemoryBuffer.h>
#include <llvm/Target/TargetMachine.h>

#include <atomic>
#include <iostream>

#include "codegen/emit.h"
#include "codegen/machine.h"
#include "support/debug.h"

namespace fusee::codegen {
namespace {

/// One linker serves the process. It is never destroyed, as compiled functions may outlive any static.
llvm::orc::LLJIT& linker() {
  static llvm::orc::LLJIT* const instance =
      check(llvm::orc::LLJITBuilder().setPlatformSetUp(llvm::orc::setUpInactivePlatform).create()).release();
  return *instance;
}

std::string kernel_name(size_t index) { return "fusee_kernel_" + std::to_string(index); }

llvm::SmallVector<char, 0> generate(std::span<const loops::Nest* const> nests, const Machine& machine,
                                    llvm::CodeGenFileType form) {
  const auto target = check(llvm::orc::JITTargetMachineBuilder(machine.builder).createTargetMachine());
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("fusee", context);
  module.setDataLayout(target->createDataLayout());
  module.setTargetTriple(target->getTargetTriple().str());
  for (size_t i = 0; i < nests.size(); ++i) emit_kernel(module, kernel_name(i), *nests[i], machine.math);

  std::string problems;
  llvm::raw_string_ostream report(problems);
  if (llvm::verifyModule(module, &report)) throw Error("fusee generated invalid code: " + problems);
  if (form == llvm::CodeGenFileType::ObjectFile && debugging("llvm")) module.print(llvm::errs(), nullptr);

  // The builder has already shared and hoisted what it can, so no pass runs but the back end's.
  llvm::SmallVector<char, 0> output;
  llvm::raw_svector_ostream stream(output);
  llvm::legacy::PassManager passes;
  if (target->addPassesToEmitFile(passes, stream, nullptr, form)) throw Error("LLVM cannot emit code for this CPU.");
  passes.run(module);
  return output;
}

}  // namespace

Jit::Jit(const std::string& cpu) : machine_(std::make_shared<Machine>(describe_machine(cpu))) {}

const loops::Target& Jit::target() const { return machine_->target; }

std::string Jit::assembly(std::span<const loops::Nest* const> nests) const {
  const auto text = generate(nests, *machine_, llvm::CodeGenFileType::AssemblyFile);
  return {text.data(), text.size()};
}

Library Jit::compile(std::span<const loops::Nest* const> nests) const {
  if (debugging("asm")) std::cerr << assembly(nests);
  if (machine_->is_foreign) throw Error("this machine cannot run code for " + machine_->builder.getCPU() + ".");
  auto object = std::make_unique<llvm::SmallVectorMemoryBuffer>(
      generate(nests, *machine_, llvm::CodeGenFileType::ObjectFile), /*RequiresNullTerminator=*/false);

  static std::atomic<uint64_t> libraries = 0;
  auto created = linker().createJITDylib("fusee_" + std::to_string(libraries++));
  check(created.takeError());
  const std::shared_ptr<llvm::orc::JITDylib> code(&*created, [](llvm::orc::JITDylib* unused) {
    llvm::consumeError(linker().getExecutionSession().removeJITDylib(*unused));
  });
  check(linker().addObjectFile(*code, std::move(object)));

  Library library{.owner = code};
  for (size_t i = 0; i < nests.size(); ++i) {
    library.kernels.push_back(check(linker().lookup(*code, kernel_name(i))).toPtr<loops::Kernel>());
  }
  return library;
}

}  // namespace fusee::codegen
