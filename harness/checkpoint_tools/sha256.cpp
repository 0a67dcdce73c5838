#include "checkpoint_tools/sha256.h"

#include <openssl/evp.h>

#include <functional>
#include <memory>
#include <stdexcept>
#include <utility>

#include "values/text.h"

namespace harness {
namespace {

// `next` returns the parts in order, and then nothing.
std::string sha256_of_parts(const std::function<std::string_view()>& next) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  bool works = context && EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr);
  for (std::string_view bytes = next(); works && !bytes.empty(); bytes = next()) {
    works = EVP_DigestUpdate(context.get(), bytes.data(), bytes.size());
  }
  std::string digest(32, '\0');
  auto* out = reinterpret_cast<unsigned char*>(digest.data());
  if (!works || !EVP_DigestFinal_ex(context.get(), out, nullptr)) {
    throw std::runtime_error("OpenSSL cannot compute SHA-256");
  }
  return to_hex(digest);
}

}  // namespace

std::string sha256_of(std::string_view bytes) {
  return sha256_of_parts([&] { return std::exchange(bytes, {}); });
}

std::string sha256_of(RowMajorReader reader, Progress& progress) {
  return sha256_of_parts([&] {
    const std::string_view bytes = reader.next();
    progress.advance(std::ssize(bytes));
    return bytes;
  });
}

}  // namespace harness
