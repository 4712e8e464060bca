package opencl.tuner;

/**
 * A sample of calling the library from Java or Kotlin. It copies its arrays at every call, where a
 * real model would keep its buffers on the device and call tuner_conv2d for layer after layer.
 *
 * <p>Failures are thrown as IllegalArgumentException or IllegalStateException.
 */
public final class Tuner implements AutoCloseable {
    static {
        System.loadLibrary("tuner_jni");
    }

    private long handle;

    /** Opens the GPU. Compiled programs are kept in cacheDir, which may be null. */
    public Tuner(String cacheDir) {
        handle = open(cacheDir);
    }

    public synchronized String deviceName() {
        return deviceName(handle);
    }

    /** Returns the product of the row-major matrices a (m by k) and b (k by n). */
    public synchronized float[] gemm(int m, int n, int k, float[] a, float[] b) {
        float[] c = new float[Math.multiplyExact(m, n)];
        gemm(handle, m, n, k, java.util.Objects.requireNonNull(a),
                java.util.Objects.requireNonNull(b), c);
        return c;
    }

    /** Times other candidates for the calls made so far. Returns how many are left to try. */
    public synchronized int refine(double seconds) {
        return refine(handle, seconds);
    }

    @Override
    public synchronized void close() {
        close(handle);
        handle = 0;
    }

    private static native long open(String cacheDir);

    private static native String deviceName(long handle);

    private static native void gemm(long handle, int m, int n, int k, float[] a, float[] b,
            float[] c);

    private static native int refine(long handle, double seconds);

    private static native void close(long handle);
}
