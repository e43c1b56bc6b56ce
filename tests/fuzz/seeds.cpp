#include "seeds.hpp"

#include <blosc.h>
#include <libdeflate.h>
#include <zstd.h>
extern "C" {
#include <lzf.h>
}

#include <array>
#include <cstdint>

#include "codecs.hpp"
#include "kaldi/gmm.hpp"

namespace mixtide::fuzz {
namespace {

using namespace std::string_literals;
using CodecKind = io::Codec::Kind;

template <class... Numbers>
std::string packed(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof numbers) + ...);
}

std::string filler(std::size_t bytes) {
  std::string text(bytes, '\0');
  for (std::size_t i = 0; i < bytes; ++i) text[i] = static_cast<char>(0x3c + i % 7);
  return text;
}

std::string compressed(CodecKind kind) {
  const std::string plain = filler(seed_chunk_bytes);
  std::string out(2 * plain.size(), '\0');
  if (kind == CodecKind::zstd) {
    out.resize(ZSTD_compress(out.data(), out.size(), plain.data(), plain.size(), 1));
  } else if (kind == CodecKind::blosc) {
    out.resize(blosc_compress_ctx(5, 1, 1, plain.size(), plain.data(), out.data(), out.size(), "lz4", 0, 1));
  } else if (kind == CodecKind::lzf) {
    out.resize(lzf_compress(plain.data(), plain.size(), out.data(), out.size()));
  } else {
    libdeflate_compressor* compressor = libdeflate_alloc_compressor(6);
    const auto compress = kind == CodecKind::gzip ? libdeflate_gzip_compress : libdeflate_zlib_compress;
    out.resize(compress(compressor, plain.data(), plain.size(), out.data(), out.size()));
    libdeflate_free_compressor(compressor);
  }
  return out;
}

}  // namespace

Seeds audio_seeds() {
  std::string sphere =
      "NIST_1A\n   1024\nsample_count -i 20\nsample_n_bytes -i 2\nchannel_count -i 2\nsample_rate -i 8000\n"
      "sample_byte_format -s2 10\nsample_coding -s3 pcm\nend_head\n";
  sphere.resize(1024, ' ');
  const std::int16_t one = 1;
  return {sphere + filler(80), "RIFF" + packed(116) + "WAVEfmt " +
                                   packed(16, one, one, 8000, 16000, std::int16_t{2}, std::int16_t{16}) +
                                   "data" + packed(80) + filler(80)};
}

Seeds npy_seeds() {
  Seeds seeds;
  for (const std::string header : {"{'descr': '<f4', 'fortran_order': False, 'shape': (4, 6), }\n",
                                   "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 4, 6), }\n",
                                   "{'descr': '|u1', 'fortran_order': False, 'shape': (96,), }\n"}) {
    seeds.push_back("\x93NUMPY\1\0"s + packed(static_cast<std::uint16_t>(header.size())) + header +
                    filler(96));
  }
  return seeds;
}

Seeds zarr_seeds() {
  const std::string version_3 =
      R"({"zarr_format":3,"node_type":"array","shape":[20,9],"data_type":"float32","fill_value":"0x3f800000",)"
      R"("attributes":{"columns":["a"],"x":NaN},"chunk_key_encoding":{"name":"default"},)"
      R"("chunk_grid":{"name":"regular","configuration":{"chunk_shape":)";
  const std::string zstd = compressed(CodecKind::zstd);
  return {
      R"({"zarr_format":2,"shape":[3,20,9],"chunks":[2,8,8],"dtype":">f2","order":"F","fill_value":1.5,)"
      R"("filters":[{"id":"shuffle","elementsize":2}],"compressor":{"id":"blosc"},"dimension_separator":"."})"s +
          '\0' + compressed(CodecKind::blosc),
      R"({"zarr_format":2,"shape":[70],"chunks":[32],"dtype":"<i8","order":"C","fill_value":-1})"s + '\0' +
          filler(seed_chunk_bytes),
      version_3 + R"([16,4]}},"codecs":[{"name":"transpose","configuration":{"order":[1,0]}},)" +
          R"({"name":"bytes","configuration":{"endian":"big"}},"gzip"]})" + '\0' +
          compressed(CodecKind::gzip),
      version_3 + R"([16,8]}},"codecs":[{"name":"sharding_indexed","configuration":{"chunk_shape":[8,8],)" +
          R"("codecs":["bytes","zstd"],"index_codecs":["bytes"],"index_location":"end"}}]})" + '\0' + zstd +
          packed(std::uint64_t{0}, std::uint64_t{zstd.size()}, UINT64_MAX, UINT64_MAX)};
}

Seeds codec_seeds() {
  Seeds seeds{packed(CodecKind::shuffle) + filler(seed_chunk_bytes),
              packed(CodecKind::fletcher32) + std::string(seed_chunk_bytes + 4, '\0')};
  for (const auto kind :
       {CodecKind::zlib, CodecKind::gzip, CodecKind::zstd, CodecKind::blosc, CodecKind::lzf}) {
    seeds.push_back(packed(kind) + compressed(kind));
  }
  return seeds;
}

Seeds kaldi_seeds() {
  const std::string scale = packed(-1.0F, 2.0F, 9, 3);
  const std::string floats = "\0BFM "s + packed('\4', 4, '\4', 3) + filler(48);
  return {"a "s + floats + "b \0BCM "s + scale + filler(51) + "c  [\n 1 2 3\n 4 5 6e-1 ]\n",
          "d \0BCM2 "s + scale + filler(54) + "e \0BCM3 "s + scale + filler(27),
          "f \0BDV "s + packed('\4', 2) + filler(16) + "g [ 0.12345678901 2 ]\nh [ ]\n", floats};
}

Seeds script_seeds() { return {"a x.ark:2\nb x.ark:67[2:9,1:2]\r\nc\tx.ark:141[:,0:0]\n", "# all\nx.ark\n"}; }

Seeds kaldi_gmm_seeds() {
  GmmModel model{.weights = {0.25, 0.75}, .means = Matrix(2, 2), .covariances = Matrix(2, 2)};
  model.means.values = {1, -2, 3, 0.5};
  model.covariances.values = {1, 2, 0.3, 4};
  GmmModel full = model;
  full.covariance = Covariance::full;
  full.covariances = Matrix(2, 4);
  full.covariances.values = {1, 0.5, 0.5, 2, 0.3, -1, -1, 4};
  Seeds seeds;
  for (const GmmModel& mixture : {model, full}) {
    for (const bool binary : {true, false}) {
      std::string& seed = seeds.emplace_back();
      io::kaldi::StoredGmm(mixture).write(binary, [&](std::string_view piece) { seed += piece; });
    }
  }
  return seeds;
}

Seeds htk_seeds() {
  return {"\0\0\0\4\0\1\x86\xa0\0\x0c\0\x09"s + filler(48),
          "\0\0\0\x09\0\1\x86\xa0\0\x04\x14\x06"s + filler(38),
          packed(3, 100'000, std::int16_t{8}, std::int16_t{6}) + filler(24)};
}

Seeds table_seeds() {
  return {"\xef\xbb\xbf,\"a\",\"b\nc\"\r\n0,1.5,-2e3\r\n\r\n1,\"3\",+4\r\n",
          "Title\nx;y;\n1,5;2;\n;;\n3;4,25;\n", "# a b\n1 2D1\n 3\t\u22124\n", "0\t1\n0.5\t1.5\n2.5\t3.5",
          "\"a\" \"b\"\n\"x\" 1 2\n\"y\" 3 4\n"};
}

Seeds list_seeds() {
  return {"a.h5\r\n\"b c.npy\"\n# d\n", "Title\n\xef\xbb\xbfPath;Speaker\na.h5;\"x\ny\"\n;\nb.h5;\"z\"\"\"\n",
          "label path\nx a.h5\n"};
}

Seeds score_seeds() {
  return {"probe_subject_id,bio_ref_subject_id,score\r\na,a,1.5\r\n\"b,\"\"c\",a,-2e-3\r\nb,a,nan\r\n",
          "Title\nScore;Target\n0,5;yes\n;\n-1,25;0\n", "# a\na a x.wav 1.5\na b y.wav -3\n"};
}

Seeds trial_seeds() {
  return {"Title\nModel;Probe\na;\"x\ny\"\n;\nb;z\n", "a x target\nb x nontarget\n# c\n",
          "1 a/x.wav b/y.wav\r\n0 c d\r\n"};
}

}  // namespace mixtide::fuzz
