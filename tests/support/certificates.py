"""A certificate authority that lasts for one test run."""

import datetime
import ipaddress
from dataclasses import dataclass

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, pkcs12


@dataclass(frozen=True)
class Identity:
    key: rsa.RSAPrivateKey
    certificate: x509.Certificate

    def certificate_pem(self):
        return self.certificate.public_bytes(Encoding.PEM).decode()

    def key_pem(self, password=None):
        return self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, _lock(password)).decode()

    def pkcs12(self, password):
        return pkcs12.serialize_key_and_certificates(
            b"key", self.key, self.certificate, None, _lock(password)
        )


def issue(name, authority=None, address=None):
    """An identity signed by `authority`; with none, a new authority."""
    key = rsa.generate_private_key(65537, 2048)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(
        issuer_name=authority.certificate.subject if authority else subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - day,
        not_valid_after=now + day,
    ).add_extension(x509.BasicConstraints(ca=authority is None, path_length=None), critical=True)
    if address:
        names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
        builder = builder.add_extension(names, critical=False)
    return Identity(key, builder.sign(authority.key if authority else key, hashes.SHA256()))


def _lock(password):
    if password is None:
        return serialization.NoEncryption()
    return serialization.BestAvailableEncryption(password.encode())
