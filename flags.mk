# How the C core is compiled and linked. The Makefile includes this file, and build.py reads it.
# So it holds only `name = words`, where a word may be $(another name), and % matches any text.

# The folders that only the Python extension has, and those that only the C library has.
extension.files = csrc/python/% csrc/lab/%
library.files = csrc/library/% csrc/blas/%

# The files for one architecture. Each is also empty for the other, since macOS can build for both at once.
x86_64.files = csrc/kernels/x86/% csrc/search/x86/% csrc/lab/ceilings_avx%
arm64.files = csrc/kernels/arm/% csrc/lab/ceilings_neon.c

# Compiling

LANGUAGE_FLAGS = -std=c11 -D_GNU_SOURCE

# Contraction would fuse multiply-adds at the compiler's whim; the kernels write each one out.
# Without aligned functions, a loop's speed would change with the size of the code before it.
CODE_FLAGS = -O2 -g0 -ffp-contract=off -fno-math-errno -fwrapv -falign-functions=64

# Hidden symbols call each other directly, and cannot clash with another library's.
SYMBOL_FLAGS = -fvisibility=hidden

# Each of these is used if the compiler takes it. From Skylake to Cascade Lake, a loop loses a tenth of
# its speed if one of its branches crosses a 32-byte boundary. gcc and clang spell the cure differently.
OPTIONAL_FLAGS = -Wa,-mbranches-within-32B-boundaries -mbranches-within-32B-boundaries

# A file gets the flags of every group that it is in.
FLAG_GROUPS = avx2 avx512 avx512_vnni avx512_bf16 avx_vnni neon_bf16 neon_dot neon_i8mm loops fma_calls

avx2.files = $(x86_64.files)
avx2.flags = -mavx2 -mfma -mf16c
avx512.files = csrc/kernels/x86/avx512% csrc/search/x86/avx512.c csrc/lab/ceilings_avx512.c
avx512.flags = -mavx512f -mavx512bw -mavx512dq -mavx512vl
avx512_vnni.files = csrc/kernels/x86/avx512_vnni%
avx512_vnni.flags = -mavx512vnni
avx512_bf16.files = csrc/kernels/x86/avx512_bf16.c
avx512_bf16.flags = -mavx512bf16
avx_vnni.files = csrc/kernels/x86/avx_vnni%
avx_vnni.flags = -mavxvnni
neon_bf16.files = csrc/kernels/arm/neon_bf16.c
neon_bf16.flags = -march=armv8.2-a+bf16
neon_dot.files = csrc/kernels/arm/neon_dot.c
neon_dot.flags = -march=armv8.2-a+dotprod
neon_i8mm.files = csrc/kernels/arm/neon_i8mm.c
neon_i8mm.flags = -march=armv8.2-a+dotprod+i8mm
# Plain loops, which are left to the compiler to vectorise.
loops.files = csrc/kernels/%_loops.c csrc/search/portable.c csrc/search/x86/%
loops.flags = -O3
# These kernels spend their time in calls to fma, so more optimisation would only lengthen the build.
fma_calls.files = csrc/kernels/portable/portable_fma%
fma_calls.flags = -O1

# Systems
#
# Each has its `flags` for the compiler, the `library`'s file name, and what the linker gets: `link` for
# both the extension and the library, and `library_link` for the library alone.
# The library's name has no version, because a wheel cannot hold the links that go with one, and because
# later releases keep all that is in its header.

# Both export the thread count's functions, and each has to call its own if the other is preloaded.
# nodelete: dlclose must not unmap the code in which idle workers wait.
linux.flags = -pthread
linux.library = libcachegemm.so
linux.link = -pthread -Wl,-Bsymbolic-functions -lm -ldl
linux.library_link = -shared -Wl,-soname,$(linux.library),-z,nodelete

# A program looks for the library in the folder that it named at the link. BLAS's error handlers may be absent.
macos.flags = -pthread
macos.library = libcachegemm.dylib
macos.folder = @rpath
macos.link = -pthread
macos.library_link = -dynamiclib -install_name $(macos.folder)/$(macos.library) \
	-Wl,-U,_xerbla_,-U,_cblas_xerbla,-U,_RowMajorStrg

# The compiler is clang: gcc spills vectors to a stack that it has not aligned for them.
# A DLL exports what the source declares visible, as on other systems.
windows.flags = -fomit-frame-pointer -Xclang -mdefault-visibility-export-mapping=explicit
windows.library = cachegemm.dll
windows.link = -s
windows.library_link = -shared
