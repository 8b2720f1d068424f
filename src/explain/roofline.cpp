#include "explain/roofline.h"

#include <ATen/Parallel.h>
#include <c10/core/CPUAllocator.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include "driver/compile.h"
#include "explain/stopwatch.h"
#include "loops/builder.h"

namespace fusee::explain {
namespace {

using loops::Ref;
using scalar::DType;

/// Enough independent sums to hide the latency, and few enough for sixteen registers.
constexpr int kSums = 12;
/// Several keep more loads in flight than one.
constexpr int kStreams = 4;
constexpr int64_t kFmaSteps = 50'000;
/// In bytes. The first fits the innermost cache, and the last none.
constexpr int64_t kLeastWorkingSet = 32 << 10;
constexpr int64_t kMostWorkingSet = 256 << 20;
/// Each thread passes over its data until it has seen this many bytes.
constexpr int64_t kLeastTraffic = 16 << 20;

/// A kernel in which each thread works on vectors of its own: `kStreams` rows, each `length` vectors long.
class Probe {
 public:
  explicit Probe(int64_t working_set)
      : jit_(driver::make_jit()),
        lanes_(jit_.target().vector_bytes / static_cast<int>(sizeof(float))),
        // An odd length keeps the rows from meeting in one set of the cache.
        length_((working_set / (threads_ * kStreams * jit_.target().vector_bytes)) | 1),
        buffer_(builder.add_buffer({.written = true})),
        thread_(builder.open({.extent = threads_, .threaded = true})),
        lane_(builder.open({.extent = lanes_, .lanes = lanes_})) {}

  int64_t length() const { return length_; }
  int64_t bytes_of_thread() const { return kStreams * length_ * jit_.target().vector_bytes; }

  Ref load(int stream, const sym::Expr& position) { return builder.load(buffer_, DType::F32, at(stream, position)); }
  void store(int stream, const sym::Expr& position, Ref value) { builder.store(buffer_, at(stream, position), value); }

  std::vector<Ref> open_sums(int count) {
    std::vector<Ref> sums(count);
    for (Ref& sum : sums) sum = builder.accumulator(scalar::Op::Add, DType::F32);
    return sums;
  }
  /// A sum that nothing keeps would not be computed.
  void keep(const std::vector<Ref>& sums) {
    Ref all = builder.real(DType::F32, 0);
    for (const Ref sum : sums) all = builder.compute(scalar::Op::Add, DType::F32, {all, builder.total(sum)});
    store(0, 0, all);
  }

  /// How many times in a second the threads together do what one lane does.
  double rate() && {
    builder.close();
    builder.close();
    const loops::Nest nest = std::move(builder).finish();
    const codegen::Library library = jit_.compile(std::array{&nest});
    const c10::DataPtr memory = c10::GetCPUAllocator()->allocate(threads_ * bytes_of_thread());
    void* data = memory.get();
    std::fill_n(static_cast<std::byte*>(data), threads_ * bytes_of_thread(), std::byte{0});
    const runtime::Job job{library.kernels.front(), &data, threads_, static_cast<double>(threads_)};
    return static_cast<double>(threads_ * lanes_) / best_seconds({&job, 1});
  }

  loops::Builder builder;

 private:
  sym::Expr at(int stream, const sym::Expr& position) const {
    return ((((thread_ * kStreams) + stream) * length_ + position) * lanes_) + lane_;
  }

  codegen::Jit jit_;
  int64_t threads_ = at::get_num_threads();
  int lanes_;
  int64_t length_;
  int buffer_;
  sym::Expr thread_;
  sym::Expr lane_;
};

double measure_peak() {
  Probe probe(kLeastWorkingSet);
  const std::vector<Ref> factors{probe.load(0, 0), probe.load(1, 0)};
  const std::vector<Ref> sums = probe.open_sums(kSums);
  probe.builder.open({.extent = kFmaSteps});
  for (const Ref sum : sums) probe.builder.accumulate(sum, factors);
  probe.builder.close();
  probe.keep(sums);
  return std::move(probe).rate() * kFmaSteps * kSums * 2;
}

/// Reading alone, or also writing back, which is faster in all where each has a path of its own.
double measure_bandwidth(int64_t working_set, bool writes) {
  Probe probe(working_set);
  const int64_t passes = 1 + (kLeastTraffic / probe.bytes_of_thread());
  const std::vector<Ref> sums = probe.open_sums(2 * kStreams);
  probe.builder.open({.extent = passes});
  const sym::Expr pair = probe.builder.open({.extent = probe.length() / 2});
  for (int sum = 0; sum < std::ssize(sums); ++sum) {
    const sym::Expr position = (2 * pair) + (sum % 2);
    const Ref value = probe.load(sum / 2, position);
    writes ? probe.store(sum / 2, position, probe.builder.compute(scalar::Op::Abs, DType::F32, {value}))
           : probe.builder.accumulate(sums[sum], {value});
  }
  probe.builder.close();
  probe.builder.close();
  probe.keep(sums);
  const int64_t accesses = passes * (probe.length() / 2) * std::ssize(sums) * (writes ? 2 : 1);
  return std::move(probe).rate() * static_cast<double>(accesses * sizeof(float));
}

}  // namespace

Timing Limits::judge(const Workload& work, double seconds) {
  if (peak_ == 0) peak_ = measure_peak();
  const int64_t least = kLeastWorkingSet * at::get_num_threads();
  const auto footprint = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(work.footprint)));
  const int64_t working_set = std::max(std::min(footprint, kMostWorkingSet), least);
  double& bandwidth = bandwidths_[working_set];
  if (bandwidth == 0) bandwidth = std::max(measure_bandwidth(working_set, false), measure_bandwidth(working_set, true));

  const double computing = work.flops / (work.is_double ? peak_ / 2 : peak_);
  const double moving = work.bytes / bandwidth;
  return {seconds, std::max(computing, moving) / seconds, moving >= computing};
}

std::string Limits::summary() const {
  if (bandwidths_.empty()) return "";
  const auto giga = [](double rate) { return std::llround(rate / 1e9); };
  const auto [slowest, fastest] = std::ranges::minmax(std::views::values(bandwidths_));
  const int threads = at::get_num_threads();
  return c10::str("Limits on ", threads, threads == 1 ? " thread: " : " threads: ", giga(peak_),
                  " GFLOP/s of float32 FMA, and ", slowest == fastest ? "" : c10::str(giga(slowest), " to "),
                  giga(fastest),
                  " GB/s of memory at these kernels' sizes. Each kernel was timed alone, on scratch data.");
}

}  // namespace fusee::explain
