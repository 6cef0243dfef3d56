#include "runtime/model/gguf_header.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>

#include "runtime/core/error.h"
#include "runtime/core/file.h"
#include "runtime/core/text.h"

namespace nj::model {
namespace {

static_assert(std::endian::native == std::endian::little);

// A vocabulary of 262,144 tokens takes under 16 MB, and a model has a few thousand tensors.
constexpr uint64_t kMaxHeaderBytes = uint64_t{64} << 20;
constexpr uint64_t kMaxKeys = 4096;
constexpr uint64_t kMaxTensors = 65536;
constexpr uint64_t kMaxNameBytes = 256;
constexpr uint64_t kMaxKeptItems = 8;
constexpr uint32_t kMaxAxes = 4;
constexpr int kMaxArrayDepth = 4;

enum class Type : uint8_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  boolean,
  string,
  array,
  u64,
  i64,
  f64
};
// The least that a value of each type takes.
constexpr auto kLeastBytes = std::to_array<uint64_t>({1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8});

class Reader {
 public:
  explicit Reader(std::FILE* file) : file_(file), buffer_(size_t{64} << 10) {}

  template <typename Number>
  Number number() {
    std::array<char, sizeof(Number)> bytes = {};
    take(bytes.size(), bytes.data());
    return std::bit_cast<Number>(bytes);
  }

  std::string name(std::string_view what) {
    const auto size = number<uint64_t>();
    if (size > kMaxNameBytes) {
      reject("the GGUF header has {} of {} bytes, past the limit of {}", what, size, kMaxNameBytes);
    }
    return text(size);
  }

  Type type() {
    const auto code = number<uint32_t>();
    if (code >= kLeastBytes.size()) {
      reject("the GGUF header is corrupt: it has a value of the unknown type {}", code);
    }
    return static_cast<Type>(code);
  }

  Json value(Type type, int depth) {
    switch (type) {
      case Type::u8:
        return number<uint8_t>();
      case Type::i8:
        return number<int8_t>();
      case Type::u16:
        return number<uint16_t>();
      case Type::i16:
        return number<int16_t>();
      case Type::u32:
        return number<uint32_t>();
      case Type::i32:
        return number<int32_t>();
      case Type::u64:
        return number<uint64_t>();
      case Type::i64:
        return number<int64_t>();
      case Type::f32:
        return as_written(number<float>());
      case Type::f64:
        return number<double>();
      case Type::boolean:
        return number<uint8_t>() != 0;
      case Type::string:
        return short_string();
      case Type::array:
        break;
    }
    return short_array(depth);
  }

 private:
  // 1e-5, and not the float that is nearest to it.
  static double as_written(float single) {
    double number = single;
    parse_number(fmt::format("{}", single), number);
    return number;
  }

  std::string text(uint64_t size) {
    std::string bytes(size, '\0');
    take(size, bytes.data());
    return bytes;
  }

  Json short_string() {
    const auto size = number<uint64_t>();
    if (size <= kMaxNameBytes) {
      return text(size);
    }
    take(size, nullptr);
    return {};
  }

  Json short_array(int depth) {
    if (depth == kMaxArrayDepth) {
      reject("the GGUF header has arrays nested past the limit of {}", kMaxArrayDepth);
    }
    const Type item = type();
    const auto count = number<uint64_t>();
    const uint64_t least_bytes = kLeastBytes.at(static_cast<size_t>(item));
    require_room(count, least_bytes);
    if (item == Type::string || item == Type::array) {
      for (uint64_t index = 0; index < count; ++index) {
        item == Type::string ? take(number<uint64_t>(), nullptr) : void(short_array(depth + 1));
      }
      return {};
    }
    if (count > kMaxKeptItems) {
      take(count * least_bytes, nullptr);
      return {};
    }
    Json::Array items;
    for (uint64_t index = 0; index < count; ++index) {
      items.push_back(value(item, depth + 1));
    }
    return items;
  }

  void require_room(uint64_t count, uint64_t item_bytes) const {
    if (count > (kMaxHeaderBytes - taken_) / item_bytes) {
      reject("the GGUF header is corrupt, or larger than the limit of {} MB",
             kMaxHeaderBytes >> 20);
    }
  }

  // Copies the next bytes, or passes over them if `target` is null.
  void take(uint64_t size, char* target) {
    require_room(size, 1);
    taken_ += size;
    while (size > 0) {
      if (begin_ == end_) {
        refill();
      }
      const size_t count = std::min<uint64_t>(size, end_ - begin_);
      if (target != nullptr) {
        target = std::copy_n(&buffer_[begin_], count, target);
      }
      begin_ += count;
      size -= count;
    }
  }

  void refill() {
    begin_ = 0;
    end_ = std::fread(buffer_.data(), 1, buffer_.size(), file_);
    if (std::ferror(file_) != 0) {
      fail(NORMJIT_IO_ERROR, "cannot read it: {}", error_text(errno));
    }
    if (end_ == 0) {
      reject("the file ends inside its GGUF header: it is cut short, or corrupt");
    }
  }

  std::FILE* file_;
  std::vector<char> buffer_;
  size_t begin_ = 0;
  size_t end_ = 0;
  uint64_t taken_ = 0;
};

void check_version(uint32_t version) {
  if (version != 0 && version % (1 << 16) == 0) {
    reject("this GGUF file is big-endian, and only little-endian ones are read");
  }
  if (version != 2 && version != 3) {
    reject("this GGUF file has version {}, and only 2 and 3 are read", version);
  }
}

GgufTensor read_tensor(Reader& reader) {
  GgufTensor tensor{.name = reader.name("a tensor's name"), .sizes = {}};
  const auto axes = reader.number<uint32_t>();
  if (axes > kMaxAxes) {
    reject("the GGUF header is corrupt: the tensor {} has {} axes", quote(tensor.name), axes);
  }
  for (uint32_t axis = 0; axis < axes; ++axis) {
    tensor.sizes.push_back(reader.number<uint64_t>());
  }
  tensor.type = reader.number<uint32_t>();
  reader.number<uint64_t>();  // Where its data begins.
  return tensor;
}

}  // namespace

void read_gguf_header(std::FILE* file, GgufHeader& header) {
  Reader reader(file);
  check_version(reader.number<uint32_t>());
  const auto tensors = reader.number<uint64_t>();
  const auto keys = reader.number<uint64_t>();
  if (tensors > kMaxTensors - header.tensors.size() || keys > kMaxKeys - header.metadata.size()) {
    reject("the GGUF header has {} tensors and {} keys, past the limits of {} and {}", tensors,
           keys, kMaxTensors, kMaxKeys);
  }
  for (uint64_t index = 0; index < keys; ++index) {
    std::string key = reader.name("a key");
    header.metadata.emplace(std::move(key), reader.value(reader.type(), 0));
  }
  for (uint64_t index = 0; index < tensors; ++index) {
    header.tensors.push_back(read_tensor(reader));
  }
}

}  // namespace nj::model
