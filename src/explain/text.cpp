#include "explain/text.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <map>
#include <set>
#include <sstream>

namespace fusee::explain {
namespace {

constexpr const char* kUnderKernelName = "                                     ";

std::string counted(int64_t count, std::string_view noun) { return c10::str(count, " ", noun, count == 1 ? "" : "s"); }

std::string spell_seconds(double seconds) {
  const auto [scale, unit] = seconds < 1e-3 ? std::pair(1e6, " us") : std::pair(1e3, " ms");
  const double number = seconds * scale;
  const int decimals = (number < 10 ? 1 : 0) + (number < 100 ? 1 : 0);
  return c10::str(std::fixed, std::setprecision(decimals), number, unit);
}

std::string at_locations(std::span<const std::string> locations) {
  const std::string joined = join_locations(locations);
  return joined.empty() ? "" : " at " + joined;
}

std::string join_lines(const std::set<int>& lines) {
  std::vector<std::string> runs;
  for (const int first : lines) {
    if (lines.contains(first - 1)) continue;
    int last = first;
    while (lines.contains(last + 1)) ++last;
    runs.push_back(last == first ? c10::str(first) : c10::str(first, "-", last));
  }
  return c10::Join(", ", runs);
}

void print_kernels(std::ostream& out, std::span<const Kernel> kernels) {
  const auto row = [&](const std::string& time, const std::string& runs, const std::string& share) {
    out << std::setw(13) << time << std::setw(6) << runs << std::setw(16) << share << "  ";
  };
  if (kernels.empty()) return;
  row("time", "runs", "limit");
  out << "kernel\n";
  for (const Kernel& kernel : kernels) {
    row(spell_time(kernel, kernel.runs), c10::str(kernel.runs), spell_share(kernel));
    out << kernel.name << (kernel.type.empty() ? "" : " -> ") << kernel.type << '\n';
    out << kUnderKernelName << c10::Join(", ", kernel.operators) << at_locations(kernel.locations) << '\n';
  }
}

void print_calls(std::ostream& out, std::span<const Step> steps) {
  // By operator and reason.
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> locations;
  for (const Step& step : steps) {
    if (!step.kernel) locations[{step.operators.back().name, step.reason}].push_back(step.operators.back().location);
  }
  for (const auto& [call, all] : locations) {
    out << "    In ATen: " << call.first << (all.size() == 1 ? "" : c10::str(", ", all.size(), " times"))
        << at_locations(all) << ": " << call.second << ".\n";
  }
}

void print_program(std::ostream& out, const Program& program) {
  out << "  " << heading(program) << '\n';
  if (!program.reason.empty()) out << "    It was compiled because " << program.reason << ".\n";
  print_kernels(out, program.kernels);
  print_calls(out, program.steps);
}

void print_trace(std::ostream& out, const Trace& trace) {
  out << '\n' << heading(trace) << ": " << trace.reason << ".\n";
  for (const std::string& note : trace.notes) out << "  " << note << '\n';
  for (const Program& program : trace.programs) print_program(out, program);
}

}  // namespace

std::string print(const Report& report) {
  std::ostringstream out;
  out << report.name << ": " << summarise(report) << '\n';
  for (const Trace& trace : report.traces) print_trace(out, trace);
  if (!report.eager_calls.empty()) out << '\n';
  for (const std::string& sentence : tell_eager_calls(report)) out << sentence << '\n';
  if (!report.machine.empty()) out << '\n' << report.machine << '\n';
  return out.str();
}

std::string summarise(const Report& report) {
  const Stats& stats = report.stats;
  if (stats.traces + stats.compiled_calls + stats.eager_calls == 0) return "not called yet";
  return c10::str(counted(stats.traces, "trace"), ", ", counted(stats.compiled_calls, "compiled call"), ", ",
                  counted(stats.eager_calls, "eager call"));
}

std::string heading(const Trace& trace) {
  return c10::str("Trace ", trace.number, trace.location.empty() ? "" : ", called at ", trace.location);
}

std::string heading(const Program& program) {
  int runs = 0;
  double seconds = 0;
  for (const Kernel& kernel : program.kernels) {
    runs += kernel.runs;
    seconds += kernel.total_seconds();
  }
  const int64_t calls = std::ssize(program.steps) - runs;
  return c10::str(program.title, program.sizes.empty() ? "" : ", at ", c10::Join(", ", program.sizes), ": ",
                  counted(runs, "kernel"), seconds > 0 ? " in " + spell_seconds(seconds) : "",
                  calls > 0 ? c10::str(", ", counted(calls, "call"), " in ATen") : "");
}

std::vector<std::string> tell_eager_calls(const Report& report) {
  std::vector<std::string> sentences;
  sentences.reserve(report.eager_calls.size());
  for (const auto& [reason, calls] : report.eager_calls)
    sentences.push_back(counted(calls, "call") + " ran eagerly: " + reason);
  return sentences;
}

std::string join_locations(std::span<const std::string> locations) {
  std::map<std::string, std::set<int>> lines;
  for (const std::string& location : locations) {
    const size_t colon = location.rfind(':');
    if (colon != std::string::npos) lines[location.substr(0, colon)].insert(std::stoi(location.substr(colon + 1)));
  }
  std::vector<std::string> files;
  files.reserve(lines.size());
  for (const auto& [file, numbers] : lines) files.push_back(file + ":" + join_lines(numbers));
  return c10::Join("; ", files);
}

std::string spell_time(const Kernel& kernel, int runs) {
  return kernel.timing ? spell_seconds(kernel.timing->seconds * runs) : "not timed";
}

std::string spell_share(const Kernel& kernel) {
  if (!kernel.timing) return "-";
  return c10::str(std::llround(100 * kernel.timing->share), "% of ",
                  kernel.timing->is_bound_by_memory ? "memory" : "FMA");
}

}  // namespace fusee::explain
