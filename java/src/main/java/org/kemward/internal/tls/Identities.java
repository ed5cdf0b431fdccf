package org.kemward.internal.tls;

import java.security.GeneralSecurityException;
import java.security.Principal;
import java.security.PrivateKey;
import java.security.PublicKey;
import java.security.cert.X509Certificate;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;
import javax.net.ssl.X509ExtendedKeyManager;
import javax.net.ssl.X509KeyManager;
import org.kemward.internal.ffi.Call;
import org.kemward.internal.ffi.Function;
import org.kemward.internal.ffi.Handle;
import org.kemward.internal.ffi.NativeException;
import org.kemward.internal.keys.Keys;

/** Chooses among a key manager's certificates, and keeps the native form of those in use. */
final class Identities {
    /** Key types as key managers know them, most preferred first, each with how the engine's names for it start. */
    private static final List<Map.Entry<String, String>> KEY_TYPES = List.of(
            Map.entry("ML-KEM", "ML-KEM"), Map.entry("ML-DSA", "ML-DSA"), Map.entry("EC", "P-"),
            Map.entry("EdDSA", "Ed25519"), Map.entry("Ed25519", "Ed25519"), Map.entry("RSA", "RSA"),
            Map.entry("RSASSA-PSS", "RSA-PSS"), Map.entry("SLH-DSA", "SLH-DSA"));
    private static final String ALTERNATIVE_NAMES = "2.5.29.17";
    private static final int KEPT = 256;

    private final X509KeyManager manager;
    private final StaplingKeyManager stapling;
    private final LinkedHashMap<X509Certificate, Identity> loaded = new LinkedHashMap<>(16, 0.75f, true);
    /** The answers of {@link #needJdk}. Taking every key from its store is too slow for each handshake. */
    private final Map<Boolean, Boolean> needJdkBySide = new ConcurrentHashMap<>();

    record Identity(X509Certificate[] chain, Handle credential) {}

    Identities(X509KeyManager manager) {
        this.stapling = manager instanceof StaplingKeyManager wrapper ? wrapper : null;
        this.manager = stapling == null ? manager : stapling.keys;
    }

    /** Null if there is none to staple. */
    byte[] ocspResponse(X509Certificate leaf) {
        return stapling == null ? null : stapling.responses.apply(leaf);
    }

    /** Null if the key manager has nothing that the peer can verify and the constraints permit. */
    Identity choose(Engine engine, List<String> verifiable, Principal[] issuers, Constraints constraints)
            throws GeneralSecurityException {
        for (Map.Entry<String, String> type : KEY_TYPES) {
            if (manager == null || verifiable.stream().noneMatch(name -> name.startsWith(type.getValue()))) {
                continue;
            }
            String chosen = chooseAlias(engine, type.getKey(), issuers);
            if (chosen == null) {
                continue;
            }
            // Key managers choose by type, and ML-DSA-44 and ML-DSA-65 are one type.
            Stream<String> others = Stream.of(type.getKey())
                    .flatMap(name -> aliases(engine.settings.isClient, name, issuers));
            for (String alias : (Iterable<String>) Stream.concat(Stream.of(chosen), others)::iterator) {
                X509Certificate[] chain = manager.getCertificateChain(alias);
                boolean fits = chain != null && chain.length > 0
                        && verifiable.contains(nameOf(chain[0].getPublicKey()))
                        && constraints.permitsKey(chain[0].getPublicKey())
                        && (alias.equals(chosen) || mayReplace(chosen, chain[0]));
                PrivateKey key = fits ? manager.getPrivateKey(alias) : null;
                if (key != null) {
                    return load(chain, key);
                }
            }
        }
        return null;
    }

    private Stream<String> aliases(boolean isClient, String type, Principal[] issuers) {
        return Stream.ofNullable(isClient ? manager.getClientAliases(type, issuers) : manager.getServerAliases(type, issuers))
                .flatMap(Arrays::stream);
    }

    /** Whether a key stays in hardware or is of a kind that the engine lacks, and none needs the engine. */
    boolean needJdk(boolean isClient) {
        return manager != null && Boolean.TRUE.equals(needJdkBySide.computeIfAbsent(isClient, this::survey));
    }

    /** Null while the manager lists no key, since its token may come later. */
    private Boolean survey(boolean isClient) {
        Boolean hasUnusable = null;
        try {
            for (String alias : KEY_TYPES.stream().flatMap(type -> aliases(isClient, type.getKey(), null)).toList()) {
                X509Certificate[] chain = manager.getCertificateChain(alias);
                PrivateKey key = manager.getPrivateKey(alias);
                if (key == null || chain == null || chain.length == 0) {
                    continue;
                }
                String name = key.getFormat() == null ? "" : nameOf(chain[0].getPublicKey());
                if (name.startsWith("ML-") || name.startsWith("SLH-")) {
                    return false;
                }
                hasUnusable = name.isEmpty() || Boolean.TRUE.equals(hasUnusable);
            }
        } catch (RuntimeException listsNoKeys) {
            // The JDK's TLS never asks for the lists, so a manager may well refuse to give them.
            return null;
        }
        return hasUnusable;
    }

    /** The JDK's managers choose any key of the type. Another's choice may be meant, and no peer may overrule it. */
    private boolean mayReplace(String chosen, X509Certificate other) {
        if (manager.getClass().getModule() == X509KeyManager.class.getModule()) {
            return true;
        }
        X509Certificate[] chain = manager.getCertificateChain(chosen);
        return chain != null && chain.length > 0
                && chain[0].getSubjectX500Principal().equals(other.getSubjectX500Principal())
                && Arrays.equals(chain[0].getExtensionValue(ALTERNATIVE_NAMES),
                        other.getExtensionValue(ALTERNATIVE_NAMES));
    }

    private String chooseAlias(Engine engine, String type, Principal[] issuers) {
        boolean isClient = engine.settings.isClient;
        String[] types = {type};
        if (engine.socket == null && manager instanceof X509ExtendedKeyManager extended) {
            return isClient ? extended.chooseEngineClientAlias(types, issuers, engine)
                    : extended.chooseEngineServerAlias(type, issuers, engine);
        }
        return isClient ? manager.chooseClientAlias(types, issuers, engine.socket)
                : manager.chooseServerAlias(type, issuers, engine.socket);
    }

    private static String nameOf(PublicKey key) {
        byte[] encoded = key.getEncoded();
        try (Call call = new Call()) {
            Call.Output name = call.output(64);
            call.fetch(Function.PUBLIC_KEY_LOAD, 0, call.bytes(encoded), encoded.length, name.address());
            return name.text();
        } catch (NativeException unsupported) {
            return "";
        }
    }

    private synchronized Identity load(X509Certificate[] chain, PrivateKey key) throws GeneralSecurityException {
        if (key.isDestroyed()) {
            loaded.remove(chain[0]);
        }
        Identity known = loaded.get(chain[0]);
        if (known != null && Arrays.equals(known.chain, chain)) {
            return known;
        }
        byte[] certificates = Der.join(chain);
        byte[] encoded = Keys.encodingOf(key, PrivateKey.class);
        try (Call call = new Call()) {
            Handle nativeKey = call.make(Function.KEY_LOAD, Function.KEY_FREE, 0, call.bytes(encoded), encoded.length);
            long address = call.hold(nativeKey);
            nativeKey.close();
            Identity identity = new Identity(chain.clone(), call.make(Function.CREDENTIAL_NEW,
                    Function.CREDENTIAL_FREE, call.bytes(certificates), certificates.length, address));
            identity.credential.ownedBy(identity);
            loaded.put(chain[0], identity);
            if (loaded.size() > KEPT) {
                loaded.pollFirstEntry();
            }
            return identity;
        } finally {
            Arrays.fill(encoded, (byte) 0);
        }
    }
}
