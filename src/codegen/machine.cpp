#include "codegen/machine.h"

#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>

#include "codegen/llvm_use.h"

namespace fusee::codegen {
namespace {

using MachineBuilder = llvm::orc::JITTargetMachineBuilder;

std::unique_ptr<llvm::MCSubtargetInfo> subtarget_of(const MachineBuilder& builder) {
  const std::string triple = builder.getTargetTriple().str();
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, error);
  if (target == nullptr) throw Error("LLVM failed: " + error);
  return std::unique_ptr<llvm::MCSubtargetInfo>(
      target->createMCSubtargetInfo(triple, builder.getCPU(), builder.getFeatures().getString()));
}

bool has_feature(const llvm::MCSubtargetInfo& subtarget, llvm::StringRef name) {
  return llvm::any_of(subtarget.getEnabledProcessorFeatures(),
                      [&](const auto& feature) { return name == feature.Key; });
}

/// The library has only the host's back end, but the tests bring AArch64's too.
MachineBuilder foreign_builder_for(const std::string& cpu) {
  MachineBuilder builder{llvm::Triple("aarch64-linux-gnu")};
  std::string error;
  if (llvm::TargetRegistry::lookupTarget(builder.getTargetTriple().str(), error) == nullptr ||
      !subtarget_of(builder)->isCPUStringValid(cpu)) {
    throw Error("FUSEE_TARGET=" + cpu +
                " is not the name of a CPU of this machine's architecture. Try x86-64-v3, or unset it.");
  }
  return builder.setCPU(cpu);
}

MachineBuilder builder_for(const std::string& cpu, const MachineBuilder& host) {
  if (!subtarget_of(host)->isCPUStringValid(cpu)) return foreign_builder_for(cpu);
  MachineBuilder builder(host.getTargetTriple());
  builder.setCPU(cpu);
  const auto subtarget = subtarget_of(builder);
  for (const std::string& feature : host.getFeatures().getFeatures()) {
    const std::string name = feature.substr(1);
    if (feature.starts_with('+') || !has_feature(*subtarget, name)) continue;
    if (name == "avx2" || name == "avx512f") {
      throw Error((llvm::Twine("FUSEE_TARGET=") + cpu + " needs " + name + ", which this machine lacks.").str());
    }
    builder.getFeatures().AddFeature(feature);
  }
  return builder;
}

MachineBuilder detect_host() {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  return check(MachineBuilder::detectHost());
}

}  // namespace

Machine describe_machine(const std::string& cpu) {
  const LlvmUse use;
  // Asking the processor takes a millisecond in a virtual machine. Never destroyed, as a thread may compile at exit.
  static const MachineBuilder& host = *new MachineBuilder(detect_host());
  MachineBuilder builder = cpu.empty() ? host : builder_for(cpu, host);
  const bool is_foreign = builder.getTargetTriple() != host.getTargetTriple();
  builder.setRelocationModel(llvm::Reloc::PIC_).setCodeModel(llvm::CodeModel::Small);
  builder.setCodeGenOptLevel(llvm::CodeGenOptLevel::Less);
  builder.getOptions().AllowFPOpFusion = llvm::FPOpFusion::Strict;

  const auto subtarget = subtarget_of(builder);
  const auto has = [&](llvm::StringRef name) { return has_feature(*subtarget, name); };
  const bool avx512 = has("avx512f") && has("avx512vl") && has("avx512bw") && has("avx512dq");
  loops::Target target;
  if (avx512) {
    target = {.vector_bytes = 64, .vector_registers = 32};
  } else if (has("avx2")) {
    target = {.vector_bytes = 32, .vector_registers = 16};
  } else if (has("neon")) {
    target = {.vector_bytes = 16, .vector_registers = 32};
  }
  // That BLAS is Intel's. On AMD's cores the generated kernels were measured to beat it at every size.
  if (target.vector_bytes >= 32 && host.getCPU().starts_with("znver")) target.large_product = INT64_MAX;
  return {std::move(builder), target, {.fma = has("fma") || has("neon"), .avx512 = avx512}, is_foreign};
}

}  // namespace fusee::codegen
