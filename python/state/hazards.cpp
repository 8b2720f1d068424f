#include "state/hazards.h"

#include <c10/util/StringUtil.h>

#include <algorithm>
#include <initializer_list>

#include "state/tensors.h"

namespace fusee::state {
namespace {

constexpr Py_ssize_t kMaxFingerprintBytes = 1 << 16;
constexpr const char* kMoveOut =
    " Move that call out of the function, or use torch.compile(backend=\"fusee\"), which splits the function around "
    "it.";
constexpr std::string_view kPythonGenerator = "_random.Random";
constexpr const char* kDrawsInPython =
    "draws from Python's random module, and compiled code would keep the number. Draw it with torch, or pass "
    "it in a tensor.";

constexpr std::array<const char*, 3> kTensorHazards = {
    "it assigns to .data of a tensor that outlives the call. Write to the tensor in place, as with .copy_().",
    "it adds or removes a hook on a tensor that it did not make. Do that outside the function.",
    "it assigns to an attribute of a wrapper tensor that outlives the call. Write to the inner tensors in place, as "
    "with .copy_().",
};

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

std::string_view native_name(PyObject* object) { return native_base(Py_TYPE(object))->tp_name; }

bool has_outside_effect(std::string_view module, std::string_view function) {
  return module == "time" || (module == "builtins" && is_among(function, {"print", "input", "breakpoint"})) ||
         (is_among(module, {"io", "_io"}) && function == "open") || (module == "posix" && function == "urandom");
}

std::optional<std::string> hazard_of_function(std::string_view module, std::string_view function) {
  if (!has_outside_effect(module, function)) return std::nullopt;
  const std::string_view prefix = module == "time" ? "time." : module == "posix" ? "os." : "";
  return c10::str("calls ", prefix, function, "(), which compiled code would not call again.", kMoveOut);
}

bool is_proxy(const at::Tensor& tensor) {
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  return typeid(impl) != typeid(c10::TensorImpl);
}

bool is_fake(const at::Tensor& tensor) {
  const c10::Storage& storage = tensor.unsafeGetTensorImpl()->unsafe_storage();
  return storage && storage.device().is_meta() && !tensor.is_meta();
}

std::optional<std::string> hazard_of_method(PyObject* self, std::string_view method) {
  // The tracer sees raw reads of its proxies. The `.data` of a closed-over tensor is none.
  if (is_among(method, {"tolist", "numpy", "data_ptr", "const_data_ptr", "storage_offset", "untyped_storage"})) {
    if (!is_tensor(self) || is_proxy(THPVariable_Unpack(self)) || is_fake(THPVariable_Unpack(self)))
      return std::nullopt;
    return c10::str("calls .", method, "() on a tensor whose contents may change between calls.", kMoveOut);
  }
  const std::string_view type = PyType_Check(self) ? reinterpret_cast<PyTypeObject*>(self)->tp_name : native_name(self);
  if (type == kPythonGenerator) return kDrawsInPython;
  if (type == "torch._C.Generator" && method == "initial_seed") {
    return "reads a generator's seed, and compiled code would keep the number. Read it outside the function.";
  }
  const bool reads_clock = type.starts_with("datetime.") && is_among(method, {"now", "utcnow", "today"});
  const bool uses_file = is_among(type, {"_io.TextIOWrapper", "_io.BufferedWriter", "_io.BufferedReader"}) &&
                         (method.starts_with("write") || method.starts_with("read"));
  if (!reads_clock && !uses_file) return std::nullopt;
  return c10::str("calls ", reads_clock ? "datetime" : "file", ".", method,
                  "(), which compiled code would not call again.", kMoveOut);
}

bool is_numpy_generator(PyObject* object) {
  return is_among(native_name(object), {"numpy.random.mtrand.RandomState", "numpy.random._generator.Generator"});
}

/// An array, a bytearray or their like.
bool is_buffer(const Record& record) {
  PyObject* object = record.object.ptr();
  return record.anatomy.role == Role::Unique && PyObject_CheckBuffer(object) && !PyBytes_Check(object);
}

py::object bytes_if_small(PyObject* buffer) {
  const auto view = py::reinterpret_steal<py::object>(PyMemoryView_FromObject(buffer));
  if (!view) PyErr_Clear();  // Not every dtype has a buffer format.
  if (!view || PyMemoryView_GET_BUFFER(view.ptr())->len > kMaxFingerprintBytes) return {};
  return checked(PyBytes_FromObject(view.ptr()));
}

bool is_iterator(const Record& record) {
  PyObject* object = record.object.ptr();
  return record.anatomy.role == Role::Unique && PyIter_Check(object) && !native_name(object).starts_with("_io.");
}

/// Changes with each hook that is added or removed.
py::object fingerprint_of_hooks(PyObject* tensor) {
  py::list counts;
  for (const Slot& slot : hook_slots()) {
    PyObject* hooks = read_slot(tensor, slot);
    counts.append(hooks && PyODict_Check(hooks) ? *order_version(hooks) : 0);
  }
  return counts;
}

py::object fingerprint_of_wrapper(const Record& record) {
  py::list addresses;
  for (const Slot& slot : slots_of(record.object.ptr(), record.anatomy)) {
    if (!is_torch_note(slot.name)) addresses.append(reinterpret_cast<uintptr_t>(read_slot(record.object.ptr(), slot)));
  }
  return addresses;
}

/// It has one item for each of kTensorHazards.
py::object fingerprint_of_tensor(const Record& record) {
  PyObject* object = record.object.ptr();
  const auto* storage = THPVariable_Unpack(object).unsafeGetTensorImpl()->unsafe_storage().unsafeGetStorageImpl();
  if (is_wrapper_tensor(object)) return py::make_tuple(0, fingerprint_of_hooks(object), fingerprint_of_wrapper(record));
  return py::make_tuple(reinterpret_cast<uintptr_t>(storage), fingerprint_of_hooks(object), 0);
}

std::string hazard_of_change(const Record& record, const py::object& now) {
  if (record.anatomy.role == Role::Tensor) {
    size_t part = 0;
    while (py::tuple(now)[part].equal(py::tuple(record.fingerprint)[part])) ++part;
    return kTensorHazards[part];
  }
  if (native_name(record.object.ptr()) == kPythonGenerator) return c10::str("it ", kDrawsInPython);
  if (is_numpy_generator(record.object.ptr())) {
    return "it draws from NumPy's random generator, and compiled code would keep the numbers. Draw them with torch, "
           "or pass them in a tensor.";
  }
  return c10::str("it writes to a ", class_name(record.object.ptr()), ", which compiled code would not do again. ",
                  "Use a tensor in its place.");
}

/// These act where the dispatcher does not see it. A process group acts through operators.
std::optional<std::string> hazard_of_distributed(PyObject* object) {
  const std::string_view name = native_name(object);
  if (!name.starts_with("torch._C._distributed_c10d.")) return std::nullopt;
  if (name.ends_with(".Reducer")) {
    return "it runs DistributedDataParallel, whose reducer must see every call. Compile the module first, and wrap the "
           "result.";
  }
  if (!name.ends_with("Store") && !name.ends_with(".Work")) return std::nullopt;
  return c10::str("it uses a ", name.substr(name.rfind('.') + 1), " of torch.distributed that outlives the call, ",
                  "which compiled code would not do again. Use it outside the function.");
}

std::optional<std::string> hazard_of_object(const Record& record) {
  PyObject* object = record.object.ptr();
  // A package's own iterators only hand out serial numbers.
  if (is_iterator(record) && !record.is_in_package) {
    return c10::str("it uses an iterator (", class_name(object), ") that outlives the call. ",
                    "Advance it outside the function, and pass in what it yields.");
  }
  if (is_among(native_name(object), {"torch._C.ScriptModule", "torch._C.ScriptMethod"})) {
    return "it uses a TorchScript module, whose state cannot be watched. Compile the module that was scripted.";
  }
  if (auto hazard = hazard_of_distributed(object)) return hazard;
  if (!record.fingerprint) return std::nullopt;
  const py::object now = fingerprint_of(record);
  return now && now.equal(record.fingerprint) ? std::nullopt : std::optional(hazard_of_change(record, now));
}

std::optional<std::string> hazard_of_argument(const Snapshot& snapshot, const Entry& entry) {
  const RecordId id = snapshot.find(entry.value.ptr());
  if (id == kLeaf || !is_buffer(snapshot.records()[id])) return std::nullopt;
  return c10::str("an argument is a ", class_name(entry.value.ptr()), ", whose contents cannot be watched. ",
                  "Pass a tensor, a list or a tuple in its place.");
}

std::optional<std::string> hazard_in_arguments(const Snapshot& snapshot) {
  std::vector<const std::vector<Entry>*> lists = {&snapshot.arguments()};
  for (const Record& record : snapshot.records()) {
    if (record.is_argument()) lists.insert(lists.end(), {&record.items, &record.slots});
  }
  for (const auto* entries : lists) {
    for (const Entry& entry : *entries) {
      if (auto hazard = hazard_of_argument(snapshot, entry)) return hazard;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> hazard_of_call(PyObject* builtin) {
  PyObject* self = PyCFunction_Check(builtin) ? PyCFunction_GET_SELF(builtin) : nullptr;
  if (!self) return std::nullopt;
  const std::string_view name = reinterpret_cast<PyCFunctionObject*>(builtin)->m_ml->ml_name;
  if (!PyModule_Check(self)) return hazard_of_method(self, name);
  return hazard_of_function(text_of(reinterpret_cast<PyCFunctionObject*>(builtin)->m_module), name);
}

std::optional<std::string> hazard_of_code(PyObject* code, PyObject* globals) {
  // They hand their bodies to Dynamo, which reads the state with no code of ours looking.
  if (text_of(reinterpret_cast<PyCodeObject*>(code)->co_name) != "setup_compilation_env" ||
      text_of(PyDict_GetItemString(globals, "__name__")) != "torch._higher_order_ops.utils") {
    return std::nullopt;
  }
  return "calls torch.cond() or another higher-order operator, whose state cannot be watched. Write a Python branch or "
         "loop, or use torch.compile(backend=\"fusee\").";
}

py::object fingerprint_of(const Record& record) {
  PyObject* object = record.object.ptr();
  if (record.anatomy.role == Role::Tensor) return fingerprint_of_tensor(record);
  // A draw by code written in C, such as a `partial`, is no call that the profile hook hears of.
  if (native_name(object) == kPythonGenerator) {
    return py::handle(as_object(native_base(Py_TYPE(object)))).attr("getstate")(record.object);
  }
  if (is_numpy_generator(object)) return py::module_::import("pickle").attr("dumps")(record.object);
  return is_buffer(record) ? bytes_if_small(object) : py::object();
}

std::optional<std::string> hazard_in(const Snapshot& snapshot) {
  for (const Record& record : snapshot.records()) {
    if (auto hazard = hazard_of_object(record)) return hazard;
  }
  return hazard_in_arguments(snapshot);
}

std::string class_name(PyObject* object) { return Py_TYPE(object)->tp_name; }

}  // namespace fusee::state
