#include <llvm-c/Support.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/OptBisect.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <array>
#include <mutex>

#include "compiler/toolchains/mlir/plugin/stages.h"
#include "runtime/core/error.h"

namespace nj::mlir_toolchain {
namespace {

// The source is vectorized and unrolled already, so only inlining and clean-up are left to do.
constexpr const char* kPasses =
    "always-inline,globaldce,function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(loop-rotate,licm),infer-address-spaces,early-cse,"
    "instcombine<no-verify-fixpoint>,simplifycfg,adce)";

void register_targets() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  // From sm_100 on, LLVM would pair up f32 operations, and ptxas fuses a paired product with a
  // paired sum even when both name their rounding. The options of this copy of LLVM are private to
  // it.
  const std::array arguments = {"normjit", "-nvptx-no-f32x2"};
  LLVMParseCommandLineOptions(static_cast<int>(arguments.size()), arguments.data(), nullptr);
}

std::unique_ptr<llvm::TargetMachine> create_target_machine(const Machine& machine) {
  static std::once_flag registered;
  std::call_once(registered, register_targets);
  const llvm::Triple triple(machine.triple);
  std::string problem;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (target == nullptr) {
    fail(NORMJIT_COMPILE_ERROR, "LLVM has no back end for {}: {}", machine.triple, problem);
  }
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      triple, machine.cpu, machine.features, llvm::TargetOptions(), llvm::Reloc::PIC_));
}

// Through the C interface, whose header builds ten times faster than the pass builder's.
void optimize(llvm::Module& module, llvm::TargetMachine& machine) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(llvm::wrap(&module), kPasses,
                                     reinterpret_cast<LLVMTargetMachineRef>(&machine), options);
  LLVMDisposePassBuilderOptions(options);
  if (error != nullptr) {
    fail(NORMJIT_COMPILE_ERROR, "LLVM cannot optimize: {}", llvm::toString(llvm::unwrap(error)));
  }
}

// An x86 address holds a base, a scaled index and a constant, which is how our loops are written.
// Strength reduction finds nothing better, and takes a third of the time to generate code.
class WithoutStrengthReduction final : public llvm::OptPassGate {
 public:
  bool isEnabled() const override { return true; }

  bool shouldRunPass(llvm::StringRef pass, llvm::StringRef /*unit*/) const override {
    return pass != "Loop Strength Reduction";
  }
};

// Without a handler, LLVM prints an error and ends the process.
void collect_error(const llvm::DiagnosticInfo* diagnostic, void* errors) {
  if (diagnostic->getSeverity() == llvm::DS_Error) {
    llvm::raw_string_ostream stream(*static_cast<std::string*>(errors));
    llvm::DiagnosticPrinterRawOStream printer(stream);
    diagnostic->print(printer);
  }
}

}  // namespace

std::string generate_code(const std::string& source, const Machine& machine, CodeFormat format) {
  const std::unique_ptr<llvm::TargetMachine> target = create_target_machine(machine);
  std::string errors;
  WithoutStrengthReduction gate;
  llvm::LLVMContext context;
  if (target->getTargetTriple().isX86()) {
    context.setOptPassGate(gate);
  }
  context.setDiagnosticHandlerCallBack(collect_error, &errors);
  const std::unique_ptr<llvm::Module> module = lower_to_llvm(source, context);
  module->setTargetTriple(target->getTargetTriple());
  module->setDataLayout(target->createDataLayout());
  optimize(*module, *target);

  llvm::SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  llvm::legacy::PassManager passes;
  const llvm::CodeGenFileType file_type = format == CodeFormat::object
                                              ? llvm::CodeGenFileType::ObjectFile
                                              : llvm::CodeGenFileType::AssemblyFile;
  if (target->addPassesToEmitFile(passes, stream, nullptr, file_type)) {
    fail(NORMJIT_COMPILE_ERROR, "LLVM cannot write this kind of file for {}", machine.triple);
  }
  passes.run(*module);
  if (!errors.empty()) {
    fail(NORMJIT_COMPILE_ERROR, "LLVM cannot generate code: {}", errors);
  }
  return std::string(code);
}

}  // namespace nj::mlir_toolchain
