import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;

/** Turns a PEM bundle into a trust store. keytool would take one start of Java for each entry. */
class Trust {
    public static void main(String[] paths) throws Exception {
        var store = KeyStore.getInstance("JKS");
        store.load(null, null);
        try (var bundle = new FileInputStream(paths[0]); var out = new FileOutputStream(paths[1])) {
            for (var authority : CertificateFactory.getInstance("X.509").generateCertificates(bundle)) {
                store.setCertificateEntry("authority-" + store.size(), authority);
            }
            store.store(out, "changeit".toCharArray());
        }
    }
}
