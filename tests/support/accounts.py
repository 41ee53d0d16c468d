"""Admins and invitations for a local deployment."""

from halfsight.clients.account import Account
from halfsight.clients.admin import invite
from halfsight.wire.profile import Job
from halfsight.wire.rights import Right


def admin_of(deployment, job):
    return Account.admin(deployment.admin_key(Job(job)))


def invitation(deployment, job, rights=Right.ENROL, budget=0):
    return invite(deployment.profile, admin_of(deployment, job), job, rights, budget=budget)
